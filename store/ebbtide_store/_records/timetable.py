"""When each tenant's jobs are due, and who has leased them."""
