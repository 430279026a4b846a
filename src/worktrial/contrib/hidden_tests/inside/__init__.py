"""What the `tests` check runs in its sandboxes, on their own Python: 3.8 or later."""
