"""The program inside a sandbox: standard library only, on Python 3.8 or later.

Nothing is installed for it. The host sends these modules' source down the channel.
"""
