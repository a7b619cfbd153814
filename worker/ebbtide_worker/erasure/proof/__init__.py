"""How an erasure is proved. Start at `proof.py`. Nothing in this folder writes."""
