"""Drafts a custom layout from a table's columns and foreign keys."""
