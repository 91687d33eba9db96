"""What the stores for SQLite and for database servers share: the queries, and the reading of a schema."""
