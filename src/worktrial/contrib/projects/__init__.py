"""Tasks that work in a repository or a folder, `task mine`, and SWE-bench's tasks."""
