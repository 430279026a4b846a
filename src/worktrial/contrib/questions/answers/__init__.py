"""The `answer` check: finds a reply's last answer, and compares it with the key."""
