"""What runs inside a container, on whatever Python it has."""
