"""The `tests` check, which runs hidden tests on submitted code."""
