"""What runs inside a sandbox, on the standard library of Python 3.8 or later."""
