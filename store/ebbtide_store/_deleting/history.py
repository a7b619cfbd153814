"""Trims the old checkpoints of a live LangGraph thread."""
