"""Alembic's entry point. `db/migrate.py` gives it the connection."""

from alembic import context

from ebbtide_store.db.installation import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
