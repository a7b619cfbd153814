"""Connections, migrations, and all that differs between PostgreSQL and SQLite, behind `Dialect`."""
