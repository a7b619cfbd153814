"""The HTTP API under `/v1`. Its libraries are large, so it is imported only when a token is set."""
