"""The journal: a second database that remembers holds and erasures when a backup is restored."""
