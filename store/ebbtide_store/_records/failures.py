"""The units that could not be deleted."""
