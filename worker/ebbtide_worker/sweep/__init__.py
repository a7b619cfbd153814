"""Runs of the sweep and the janitor: which tenants, by which windows, and what came of it."""
