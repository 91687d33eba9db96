"""The operating system as runroll needs it: files, processes, locks, users, HTTP and other programs' SQLite files."""
