"""Erasure requests, and the units that each covers."""
