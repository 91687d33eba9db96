"""Running one slot again."""
