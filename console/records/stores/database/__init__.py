"""Records in a database server: one store, with a dialect for PostgreSQL and one for MySQL and MariaDB."""
