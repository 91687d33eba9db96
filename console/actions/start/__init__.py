"""Starting an extra run."""
