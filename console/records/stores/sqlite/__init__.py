"""The `sqlite` format: a table in a database that belongs to the job."""
