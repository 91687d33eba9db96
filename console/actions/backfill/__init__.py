"""Running every open slot, oldest first."""
