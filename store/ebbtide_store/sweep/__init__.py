"""Turns a layout into SQL, and deletes by it. docs/architecture.md gives an order to read it in."""
