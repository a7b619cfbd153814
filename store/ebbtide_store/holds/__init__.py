"""Legal holds: their table, and what a hold covers."""
