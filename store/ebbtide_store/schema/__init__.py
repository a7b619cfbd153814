"""The application's real tables: their columns, keys, triggers, grants and indexes."""
