"""Hugging Face: its addresses, the files of a revision, and downloads."""
