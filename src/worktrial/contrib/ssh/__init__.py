"""The `ssh` provider: Linux and Windows machines, through the system's OpenSSH client."""
