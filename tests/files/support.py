"""An application whose chats have uploads, in a folder or in a bucket."""

import json
import signal
import subprocess

from obstore.store import S3Store

from tests.support.data import sql
from tests.support.operator import Operator, ago
from tests.support.servers import _Server, free_port, program

TRASH = 'keep_deleted = "7d"'
_LAYOUT = """
[layouts.chats]
kind = "custom"
table = "chats"
key = "id"
time = "at"
timezone = "UTC"
tenant = "org"
owner = "usr"

[[layouts.chats.children]]
table = "uploads"
key = "chat_id"
"""


class Folder:
    def __init__(self, path):
        self.path, self.url, self.environment = path, f"file://{path}", {}
        path.mkdir()

    def put(self, name):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text("content")

    def names(self):
        return {str(each.relative_to(self.path)) for each in self.path.rglob("*") if each.is_file()}


class SeaweedFs(_Server):
    """An S3 server that checks signatures."""

    # It would take ten seconds to stop gracefully.
    stop_signal = signal.SIGKILL

    def __init__(self):
        super().__init__()
        ports = set()
        while len(ports) < 7:
            ports |= {free_port()} - {self.port}
        names = "master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc"
        self._ports = dict(zip([*names.split(), "s3.port.grpc"], ports, strict=True))
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "ebbtide",
            "AWS_SECRET_ACCESS_KEY": "only-for-this-test",
        }
        keys = {"accessKey": "ebbtide", "secretKey": "only-for-this-test"}
        identity = {"name": "ebbtide", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def command(self):
        return [
            program("weed"),
            "server",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-dir=.",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=8",
            "-volume.max=200",
            "-volume.minFreeSpace=0",
            "-s3",
            "-s3.config=s3.json",
            f"-s3.port={self.port}",
            "-s3.port.iceberg=0",
            f"-s3.localSocket={self.folder}/s3.sock",
            f"-filer.localSocket={self.folder}/filer.sock",
            *(f"-{name}={port}" for name, port in self._ports.items()),
        ]

    def administer(self, *commands):
        master = f"127.0.0.1:{self._ports['master.port']}.{self._ports['master.port.grpc']}"
        shell = [program("weed"), "shell", f"-master={master}"]
        subprocess.run(
            shell, input="\n".join(commands), text=True, check=True, capture_output=True, timeout=60
        )


class Bucket:
    """The uploads are under a prefix, and one object is outside it."""

    def __init__(self, server, name, *, versioned=False):
        self.url, self.environment = f"s3://{name}/uploads", server.environment
        versioning = [f"s3.bucket.versioning -name {name} -enable"] if versioned else []
        server.administer(f"s3.bucket.create -name {name}", *versioning)
        self.store = S3Store(
            name,
            endpoint=server.environment["AWS_ENDPOINT_URL"],
            region="us-east-1",
            access_key_id=server.environment["AWS_ACCESS_KEY_ID"],
            secret_access_key=server.environment["AWS_SECRET_ACCESS_KEY"],
            client_options={"allow_http": True},
        )
        self.store.put("outside", b"content")

    def put(self, name):
        self.store.put(f"uploads/{name}", b"content")

    def names(self):
        keys = {each["path"] for page in self.store.list() for each in page}
        assert "outside" in keys
        return {key.removeprefix("uploads/") for key in keys - {"outside"}}


class Uploads(Operator):
    """A deployment that sweeps those chats, and deletes their files from `place`."""

    def __init__(self, deployment, place):
        self.deployment, self.url, self.place, self.tenant = deployment, deployment.url, place, "acme"
        # The developer's own AWS_* variables could name another server.
        own = {name: value for name, value in deployment.environment.items() if not name.startswith("AWS_")}
        deployment.environment = own | place.environment
        sql(self.url, "CREATE TABLE chats (id text PRIMARY KEY, org text, usr text, at text)")
        sql(self.url, "CREATE TABLE uploads (chat_id text, path text)")
        sql(self.url, "CREATE INDEX uploads_chat ON uploads (chat_id)")
        sql(self.url, "CREATE INDEX uploads_path ON uploads (path)")
        self.policy()

    def policy(self, more="", *, top="", at=None, prefix=None, has_files=True):
        files = f'column = "path", at = "{at or self.place.url}"' + (
            f', prefix = "{prefix}"' if prefix else ""
        )
        layout = _LAYOUT + (f"files = {{ {files} }}" if has_files else "")
        self.deployment.policy(f'{top}\n[defaults]\nkeep_contexts = "30d"\n{more}\n{layout}')

    def chat(self, id, *files, days=40, org="acme", owner="u1", paths=None):
        """Its rows name the files, unless `paths` gives other text for them."""
        row = {"id": id, "org": org, "usr": owner, "at": ago(days).isoformat()}
        sql(self.url, "INSERT INTO chats VALUES (:id, :org, :usr, :at)", row)
        for name in files:
            self.place.put(name)
        if rows := [{"id": id, "path": path} for path in paths or files]:
            sql(self.url, "INSERT INTO uploads VALUES (:id, :path)", rows)

    def files(self):
        return self.place.names()

    def waiting(self):
        """The error of each file that waits to be deleted, or its state if it has none."""
        return {each["path"]: each["error"] or each["state"] for each in self.json("files", "list")}

    def end_time_in_trash(self):
        sql(self.url, "UPDATE ebbtide_trash SET until = at")
