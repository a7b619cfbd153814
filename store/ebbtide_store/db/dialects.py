"""All that differs between the databases that ebbtide works on."""

from ebbtide_store.db.postgres.dialect import Postgres
from ebbtide_store.db.sqlite.dialect import Sqlite

from .dialect import Dialect

# By SQLAlchemy's name for each.
DIALECTS: dict[str, Dialect] = {each.name: each for each in (Postgres(), Sqlite())}
