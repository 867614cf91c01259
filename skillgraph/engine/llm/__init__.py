"""The roles that a language model can take. Each is a prompt, a reply type and a way to fall back."""
