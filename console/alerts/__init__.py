"""Alerts: what `notify` sends, by which route, and how it sends each only once."""
