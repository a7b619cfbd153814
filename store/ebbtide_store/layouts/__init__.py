"""Layouts say which rows of an application's tables make up a conversation. `kinds.py` lists them."""
