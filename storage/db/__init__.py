"""Connections and transactions, on SQLite or PostgreSQL."""
