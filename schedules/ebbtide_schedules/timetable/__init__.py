"""When each tenant's runs are due, and which worker has leased them."""
