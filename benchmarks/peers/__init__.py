"""Skerry against its peers, for `make bench`. docs/explanation/performance.md has the method."""
