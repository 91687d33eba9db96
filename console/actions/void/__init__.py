"""Setting aside records that are dated in the future."""
