"""Calendar arithmetic: when a schedule fires."""
