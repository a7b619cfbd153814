"""The outbox: what must happen outside the database once a deletion is final."""
