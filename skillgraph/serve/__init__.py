"""HTTP, MCP and prompt hooks."""
