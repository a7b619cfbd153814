"""Throwaway PostgreSQL, PgBouncer and Redis servers on the loopback address."""

import contextlib
import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import psycopg

# PostgreSQL and PgBouncer refuse to run as root.
_AS_SERVER_USER = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
_TOOLS = Path(__file__).parents[2] / ".tools" / "bin"


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda p: -float(p.parent.name))
    path = os.pathsep.join([os.environ["PATH"], *map(str, debian), "/usr/sbin", str(_TOOLS)])
    found = shutil.which(name, path=path)
    if not found:
        raise RuntimeError(f"{name} is not installed: `make tools` installs it, or says how to")
    return found


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, what="the condition", seconds=60):
    """Polls until `condition()` is truthy, and returns that value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.05)
    return value


class _Server:
    stop_signal = signal.SIGTERM

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="ebbtide-test-"))
        self.log = self.folder / "server.log"
        self.process = None
        if _AS_SERVER_USER:
            shutil.chown(self.folder, **_AS_SERVER_USER)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command(), stdout=log, stderr=log, cwd=self.folder, **_AS_SERVER_USER
            )
        wait_until(self._started, f"{type(self).__name__} to start")

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(self.stop_signal)
            self.process.wait(30)

    def _started(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"{type(self).__name__} exited:\n{self.log.read_text()[-2000:]}")
        return self.ready()

    def ready(self):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0


class Postgres(_Server):
    """Its time zone is behind UTC, the direction in which a misread time deletes early."""

    stop_signal = signal.SIGINT
    zone = "America/St_Johns"
    program = staticmethod(program)

    def __init__(self, *, durable=False, standby_of=None):
        super().__init__()
        self.durable = durable
        self._names = (f"db{n}" for n in itertools.count())
        if standby_of:
            source = standby_of.url()
            command = [program("pg_basebackup"), "-R", "-N", "-c", "fast", "-d", source, "-D", "data"]
        else:
            command = [
                self.program("initdb"),
                "-N",
                "-U",
                "postgres",
                "-E",
                "UTF8",
                "--no-locale",
                "-D",
                "data",
            ]
        subprocess.run(command, check=True, capture_output=True, cwd=self.folder, **_AS_SERVER_USER)

    def command(self):
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "timezone": self.zone,
            **dict.fromkeys(["fsync", "full_page_writes", "jit"], "on" if self.durable else "off"),
        }
        return [self.program("postgres"), "-D", "data", *(f"--{k}={v}" for k, v in settings.items())]

    def ready(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    @contextlib.contextmanager
    def database(self, template="template1"):
        """The URL of a new database, which is empty unless the template is not."""
        name = next(self._names)
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        yield self.url(name)
        self.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def crash(self):
        """Kills every process of the server at once, as a power cut would. `start` recovers."""
        postmaster = psutil.Process(self.process.pid)
        postmaster.suspend()
        family = [postmaster, *postmaster.children()]
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        self.process.wait()
        wait_until(lambda: not any(map(_alive, family)), "PostgreSQL to die")


class PostgresRelease(Postgres):
    """PostgreSQL 13 or 18, whatever release the machine has. 18 has pgvector."""

    def __init__(self, release, **options):
        self.release = release
        super().__init__(**options)

    def program(self, name):
        folder = "/opt/ebbtide-postgres" if _AS_SERVER_USER else _TOOLS.parent / "postgres"
        if not (found := Path(f"{folder}-{self.release}/bin/{name}")).exists():
            raise RuntimeError(f"{found} is not installed: `make tools` installs it, or says how to")
        return found


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class PgBouncer(_Server):
    """Transaction mode, handing each transaction a different server connection where it can."""

    def __init__(self, postgres):
        super().__init__()
        self.postgres = postgres
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 3\n"
        )

    def command(self):
        return [program("pgbouncer"), "pgbouncer.ini"]

    def url(self, direct_url):
        return direct_url.replace(f":{self.postgres.port}/", f":{self.port}/")


class Redis(_Server):
    def command(self):
        return [program("redis-server"), "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"
