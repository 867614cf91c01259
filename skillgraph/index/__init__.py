"""Snapshots: the immutable, memory-mapped form of a library that the engine reads."""
