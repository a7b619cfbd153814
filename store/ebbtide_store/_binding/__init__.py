"""Sets what a layout declares against the real tables: their columns, keys, triggers and grants."""
