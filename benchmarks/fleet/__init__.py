"""What a fleet costs its database."""
