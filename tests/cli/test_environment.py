"""Environment variables, right and wrong."""

import socket

import pytest

from ebbtide_store import InvalidInput, Store, StoreUnavailable
from ebbtide_store.db.urls import parse_url
from ebbtide_worker.settings import Settings
from tests.cli.support import EVERYTHING, EXPIRED, left
from tests.support.data import sql

PASSWORD = "hunter2"


def count(cli):
    finished = cli.command("sweep", "--dry-run", "--json")
    assert finished.status == 0, finished.err
    return finished.json["swept"]["contexts"]


def refusal(cli, status, **environment):
    cli.environment |= environment
    finished = cli.command("sweep", "--json")
    assert (finished.status, finished.out) == (status, "")
    assert PASSWORD not in finished.err
    return finished.err


@pytest.fixture
def closed_port():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        yield ours.getsockname()[1]


def test_the_database_is_found_by_either_variable_and_last_in_the_folder(cli):
    cli.environment["CONVERSATION_STORE_URL"] = "sqlite:///missing.db"
    assert count(cli) == 3
    cli.environment["CONVERSATION_STORE_URL"] = cli.environment.pop("EBBTIDE_DATABASE_URL")
    assert count(cli) == 3
    assert "EBBTIDE_DATABASE_URL: the database URL cannot be read" in refusal(cli, 2, EBBTIDE_DATABASE_URL="")
    del cli.environment["EBBTIDE_DATABASE_URL"], cli.environment["CONVERSATION_STORE_URL"]
    assert "no SQLite file" in refusal(cli, 2)
    assert not (cli.folder / "ebbtide.db").exists()
    (cli.folder / "store.db").rename(cli.folder / "ebbtide.db")
    assert count(cli) == 3
    assert "is not set" in refusal(cli, 2, EBBTIDE_REQUIRE_DATABASE_URL="true")


@pytest.mark.parametrize("cli", ["pg"], indirect=True)
def test_postgresql_urls_as_applications_have_them(cli, closed_port):
    rest = cli.url.removeprefix("postgresql://postgres")
    place, name = rest.removeprefix("@").split("/")
    for url in (
        f"postgres://postgres{rest}",
        f"postgresql://postgres@/{name}?host=127.0.0.1:{closed_port}&host={place}&target_session_attrs=primary",
        f" postgresql://postgres:p%40ss#?/:{rest}\n",
        f"postgresql+psycopg2://postgres{rest}?sslmode=disable&application_name=mine",
        f"postgresql+psycopg_async://postgres{rest}?pgbouncer=true",
        f"postgresql+asyncpg://postgres{rest}?ssl=false&prepared_statement_cache_size=0&statement_cache_size=0",
    ):
        cli.environment["EBBTIDE_DATABASE_URL"] = url
        assert count(cli) == 3
    login = f"postgresql+asyncpg://postgres:{PASSWORD}{rest}"
    assert "SSL was required" in refusal(cli, 1, EBBTIDE_DATABASE_URL=f"{login}?ssl=true")
    assert "invalid sslmode" in refusal(cli, 1, EBBTIDE_DATABASE_URL=f"{login}?sslmode=maybe")
    assert "does not exist" in refusal(cli, 1, EBBTIDE_DATABASE_URL=f"{login}x")


def test_sqlite_urls_as_applications_have_them(cli):
    for url in ("sqlite:///store.db", "sqlite+aiosqlite:///./store.db", "sqlite:///file:store.db?uri=true"):
        cli.environment["EBBTIDE_DATABASE_URL"] = url
        assert count(cli) == 3


@pytest.mark.parametrize(
    ("url", "status", "message"),
    [
        ("store.db", 2, "sqlite:///PATH"),
        ("sqlite://store.db", 2, "has no host"),
        ("sqlite:///:memory:", 2, "in memory"),
        ("sqlite:///no/such/folder.db", 2, "no SQLite file"),
        ("sqlite:///ebbtide.toml", 1, "not a database"),
        ("sqlite:///.", 1, "unable to open"),
        ("mysql://me:{password}@{place}/db", 2, "not 'mysql'"),
        ("postgresql://me:{password}@{place}/db", 1, "refused"),
        ("postgresql://me@{place}/db?password={password}", 1, "refused"),
        ("postgresql://me:{password}@{place}/db?schema=public", 2, "no connection option 'schema'"),
        ("postgresql://me:{password}@{place}/db?connect_timeout=soon", 2, "connect_timeout"),
    ],
)
def test_a_url_that_does_not_work_is_an_error_and_never_a_fallback(cli, closed_port, url, status, message):
    url = url.format(password=PASSWORD, place=f"127.0.0.1:{closed_port}")
    assert message in refusal(cli, status, EBBTIDE_DATABASE_URL=url, CONVERSATION_STORE_URL=cli.url)
    assert left(cli) == EVERYTHING


@pytest.mark.parametrize(
    "url",
    [
        "host=db password=hunter2",
        "postgresql://me:hunter2/x",
        "postgresql://me:a@hunter2@db/x",
        "postgresql://me:a@hunter2/b@db/x",
        "postgresql://me:a@hunter2?b@db/x",
        "postgresql://db:5432/x?password=a@hunter2",
        "postgresql://me:hunter2@/x?host=db&port=many",
    ],
)
def test_no_part_of_a_password_is_taken_for_the_host(url):
    with pytest.raises(InvalidInput) as raised:
        parse_url(url)
    assert PASSWORD not in str(raised.value)


def test_a_user_name_may_hold_an_at_sign():
    assert parse_url("postgresql://me@server:secret@db/x").username == "me@server"


def test_the_library_fails_fast_too(closed_port):
    with pytest.raises(StoreUnavailable, match="refused"):
        Store.open(f"postgresql://me@127.0.0.1:{closed_port}/db")


@pytest.mark.parametrize(
    ("name", "values", "advice"),
    [
        ("POLICY", ["", " "], "name the policy file"),
        ("LISTEN", ["", "9712", "localhost", "localhost:http", "localhost:65536"], "HOST:PORT"),
        ("NAME", ["", "two words"], "letters, digits"),
        ("LOG_LEVEL", ["", "loud"], "'warning'"),
        ("MAX_TENANT_LABELS", ["0"], "greater than"),
        ("ACTOR", [""], "at least 1"),
        ("DATABASE_URI", [PASSWORD], "did you mean EBBTIDE_DATABASE_URL?"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not(monkeypatch, name, values, advice):
    for value in values:
        monkeypatch.setenv(f"EBBTIDE_{name}", value)
        with pytest.raises(InvalidInput) as raised:
            Settings.from_environment()
        message = str(raised.value)
        assert message.startswith(f"EBBTIDE_{name}") and advice in message and PASSWORD not in message


def test_settings_as_people_and_kubernetes_write_them(monkeypatch):
    assert Settings.from_environment().address == ("127.0.0.1", 9712)
    written = {
        "LISTEN": "[::]:80",
        "LOG_LEVEL": "DEBUG",
        "BROKER_URL": "rediss://me:p%2Fw@[::1]:6380/2?a=b\n",
    }
    injected = ("PORT", "SERVICE_HOST", "DATABASE_PORT", "BROKER_PORT", "POLICY_SERVICE_PORT")
    for name, value in (written | dict.fromkeys(injected, "1")).items():
        monkeypatch.setenv(f"EBBTIDE_{name}", value)
    settings = Settings.from_environment()
    assert (settings.address, settings.log_level) == (("::", 80), "debug")
    assert settings.broker_url == written["BROKER_URL"].strip()


def test_the_policy_and_the_actor_come_from_the_environment(cli):
    assert "No such file" in refusal(cli, 2, EBBTIDE_POLICY="other.toml", EBBTIDE_ACTOR="night shift")
    cli.policy_path.rename(cli.folder / "other.toml")
    assert cli.command("sweep").status == 0
    assert left(cli) == EVERYTHING - EXPIRED
    assert sql(cli.url, "SELECT DISTINCT actor FROM ebbtide_audit") == [("night shift",)]
