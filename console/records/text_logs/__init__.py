"""Finding a job's runs in a plain text log, by the phrases that it prints and the times on its lines."""
