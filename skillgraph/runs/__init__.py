"""Environments, rollouts, measured benefit and evaluation."""
