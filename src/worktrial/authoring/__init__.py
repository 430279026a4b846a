"""Writing tasks, and proving them sound."""
