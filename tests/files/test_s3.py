"""Files in a bucket, on a real S3 server."""

import pytest

from tests.files.support import Bucket, SeaweedFs, Uploads
from tests.support.deployment import Deployment

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server():
    with SeaweedFs() as started:
        yield started


@pytest.fixture
def deployment(tmp_path, installed_sqlite_url):
    with Deployment(tmp_path, installed_sqlite_url) as made:
        yield made


def test_a_key_is_taken_literally(server, deployment):
    app = Uploads(deployment, Bucket(server, "literal"))
    neighbours = {"ab", "c", "A", "d e", "folder/in", "f", "shared"}
    app.chat("live", *neighbours, days=1)
    app.chat("old", "a*", " c ", "%41", "d+e", "f?x=1#y", "ü/日本.pdf", "shared")
    app.chat("whole", "w", paths=["s3://literal/uploads/w", "never there"])
    app.chat("refused", paths=["folder", "../outside", "/outside", "s3://literal/outside"])
    report = app.json("sweep", status=1)["files"]
    assert app.files() == neighbours
    assert [report[name] for name in ("deleted", "missing", "shared", "failed")] == [7, 1, 1, 4]
    assert app.waiting()["folder"] == "its path names a folder"


def test_a_wrong_bucket_prefix_or_secret_is_a_failure_until_it_is_corrected(server, deployment):
    app = Uploads(deployment, Bucket(server, "right"))
    app.chat("old", "a")
    app.chat("live", "b", days=1)
    for at, why in [("s3://missing/uploads", "cannot be used"), ("s3://right/other", "correct the location")]:
        app.policy(at=at)
        app.run("approve", "--yes")
        assert why in app.run("doctor", "--json", status=1).out
        assert why in app.json("sweep", status=1)["files"]["error"]
    app.policy()
    app.run("approve", "--yes")
    deployment.environment["AWS_SECRET_ACCESS_KEY"] = "mistyped"
    assert "SignatureDoesNotMatch" in app.json("files", "delete", status=1)["error"]
    assert app.files() == {"a", "b"}

    deployment.environment |= server.environment
    app.run("files", "delete")
    assert app.files() == {"b"}


def test_the_doctor_says_that_a_bucket_keeps_old_versions(server, deployment):
    app = Uploads(deployment, Bucket(server, "versioned", versioned=True))
    app.chat("a", "a", days=1)
    assert "keeps old versions" in deployment.command("doctor", "--json").out


def test_the_receipt_of_an_erasure_says_so_too(server, deployment):
    app = Uploads(deployment, Bucket(server, "receipt", versioned=True))
    app.chat("a", "a", days=1)

    receipt = app.erase("--owner", "u1")

    assert (receipt["complete"], app.files()) == (True, set())
    assert "keeps old versions" in " ".join(receipt["warnings"])
