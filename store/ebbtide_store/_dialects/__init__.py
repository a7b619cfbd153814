"""All that differs between the databases that ebbtide works on."""

from .base import Dialect
from .postgres.dialect import Postgres
from .sqlite.dialect import Sqlite

# By SQLAlchemy's name for each.
DIALECTS: dict[str, Dialect] = {each.name: each for each in (Postgres(), Sqlite())}
