"""LangGraph's tables: threads, the history of live threads, and long-term memories."""
