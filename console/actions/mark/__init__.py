"""Settling a slot by a person's word."""
