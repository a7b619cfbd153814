"""Drafts the sections of a policy from a database's tables and a sample of their rows."""
