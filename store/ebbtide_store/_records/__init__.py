"""What ebbtide records in the swept database about its own work."""
