"""A job's chunks: `planning` makes them, `leases` lends them out, and `commits` finishes them."""
