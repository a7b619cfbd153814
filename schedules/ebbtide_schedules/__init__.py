"""When to delete and how long to keep: the policy file, schedules, retries and the brake. All private."""
