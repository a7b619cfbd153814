"""The engine: turns a layout into SQL, and deletes by it."""
