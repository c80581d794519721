"""Seeded runs of mounts over several databases, under faults: `python -m tests.faults`."""
