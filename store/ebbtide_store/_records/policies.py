"""The policy files of the workers, and the one that is published."""
