"""Skill folders in and out, and task files."""
