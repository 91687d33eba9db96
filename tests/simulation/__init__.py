"""Seeded histories of jobs, faults and operators, in which runroll's decisions are checked against the truth."""
