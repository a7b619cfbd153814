"""The `custom` layout, which describes any chat schema in the policy file. Presets are built on it."""
