"""Lists and tables that name a job's files."""
