"""Distil the set-aware renderer: a teacher writes targets, and a student learns them as a LoRA adapter."""
