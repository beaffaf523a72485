"""A job's chunks, from listing through leases to commits and recovery."""
