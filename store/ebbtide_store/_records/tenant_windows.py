"""Reads the windows that tenants have chosen, from a table of the application's."""
