"""What the read-only commands find, as typed values. Nothing here prints or writes."""
