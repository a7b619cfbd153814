"""The files of docs/sql: what `ebbtide sql` prints for each layout's usual tables on PostgreSQL."""

from pathlib import Path
from tempfile import TemporaryDirectory

from ebbtide_store.db.database import Database
from tests.support.deployment import Deployment
from tests.support.operator import Operator
from tests.support.servers import Postgres
from tests.support.stores import PRESETS, STORES

FOLDER = Path(__file__).parents[2] / "docs/sql"
KINDS = [*STORES, *PRESETS]


def printed(site):
    site.policy("30d")
    return site.run("sql").out


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with Postgres() as postgres:
        for kind in KINDS:
            with postgres.database() as url, TemporaryDirectory() as folder:
                Database(url).close()
                with Deployment(Path(folder), url) as deployment:
                    (FOLDER / f"{kind}.sql").write_text(printed(Operator(deployment, kind)))
