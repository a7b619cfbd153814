"""The journal: holds and erasures, recorded in a second database."""
