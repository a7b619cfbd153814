"""What an operator asks for by hand, as plain functions that return what the commands print."""
