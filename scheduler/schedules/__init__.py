"""Runs jobs at the ticks of a cron expression."""
