"""What runs inside a virtual machine, on whatever Python it has."""
