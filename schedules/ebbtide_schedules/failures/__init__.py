"""Contexts that could not be deleted: retried, and at last quarantined."""
