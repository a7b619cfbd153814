from tests.layouts.conftest import role, site, tables

__all__ = ["role", "site", "tables"]
