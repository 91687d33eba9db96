"""anacron's table, its stamps, and its lines in cron's log."""
