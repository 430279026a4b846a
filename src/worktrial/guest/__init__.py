"""The program inside a sandbox: standard library only, on Python 3.8 or later.

Nothing is installed for it. The host sends these modules' source down the channel.
Every trial pays for its imports, so it does without `typing`, `json`, `signal` and `subprocess`,
which would double the time that it takes to start, and loads `socket` only on use.
"""
