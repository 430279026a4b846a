"""The Python API: each command as a function, whose result is typed and shows itself."""
