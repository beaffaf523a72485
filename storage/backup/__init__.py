"""Copies a database and its stored files while jobs run, and puts such a copy to use."""
