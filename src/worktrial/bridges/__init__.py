"""MCP servers through which any harness works a sandbox: its shell, its files, its desktop."""
