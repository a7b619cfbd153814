"""Work that changes the database: sweeps, retries, erasure, holds and approvals."""
