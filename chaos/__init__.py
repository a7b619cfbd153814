"""Breaks servers and workers under load, then checks the data. Run it with `make chaos`."""
