"""runroll's own database, and the backups that actions make."""
