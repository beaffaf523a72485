"""Starts an export in any format, and signs links to one."""
