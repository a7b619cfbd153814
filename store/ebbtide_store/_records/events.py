"""Deletion events that wait to be delivered."""
