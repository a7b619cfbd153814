"""The policy file, and which policy is in force among the workers."""
