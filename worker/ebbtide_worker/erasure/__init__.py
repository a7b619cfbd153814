"""Erasure and export of one person's data, and the search that proves them complete."""
