"""Finds media files and decodes them."""
