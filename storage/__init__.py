"""The database, which is the truth about every job, and the files that results refer to."""
