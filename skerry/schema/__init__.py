"""What users write and what Skerry reports: jobs, schedules, rows and settings."""
