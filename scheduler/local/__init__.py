"""`skerry run`: one job in local processes, with no broker."""
