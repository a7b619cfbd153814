"""Puts a unit back from the trash."""
