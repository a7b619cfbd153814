"""ebbtide's own store of tasks, conversations and state."""
