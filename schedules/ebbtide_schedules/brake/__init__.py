"""The brake: a change of policy that would newly expire much data waits for approval."""
