"""Harbor's tasks, and so Terminal-Bench's, as they are."""
