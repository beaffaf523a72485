"""Takes jobs in, plans them into chunks, keeps workers supplied, and serves the HTTP API."""
