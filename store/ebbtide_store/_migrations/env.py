"""Alembic's entry point. `_schema.py` gives it the connection and the series' version table."""

from alembic import context

given = context.config.attributes
context.configure(connection=given["connection"], version_table=given["version_table"])
context.run_migrations()
