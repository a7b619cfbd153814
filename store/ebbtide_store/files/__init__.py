"""Files that rows point to: where they are kept, and the queue of those that wait to be deleted."""
