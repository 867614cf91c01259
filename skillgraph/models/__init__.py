"""Encoders and the language-model client."""
