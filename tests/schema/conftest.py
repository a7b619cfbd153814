from tests.layouts.conftest import role, site, tables
from tests.schema.support import db

__all__ = ["db", "role", "site", "tables"]
