"""What runs on the remote machine, in whatever Python it has."""
