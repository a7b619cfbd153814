"""Searches every table for one person's rows."""
