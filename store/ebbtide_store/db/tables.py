"""The registry of ebbtide's own tables. Each feature declares its tables in its own folder."""

from sqlalchemy import MetaData

metadata = MetaData()
