"""Whose doing a server's error is."""

from typing import Literal

from worktrial.gateway.wire import Json, as_object, as_text, objects

Blame = Literal[
    "request",  # The agent's, such as too long a prompt.
    "service",  # The server's, for now.
    "setup",  # A wrong name or address, unless the agent finds another way.
    "account",  # A bad key, no credit, or a quota that lasts. No call can succeed.
]

# Each vendor reports some states under a status that means something else. Errors may quote the
# request, so only a code, or the very start of a message, is believed.
_ACCOUNT_CODES = {"insufficient_quota", "API_KEY_INVALID"}
_ACCOUNT_MESSAGES = ("Your credit balance is too low", "You have reached your specified")
_NEVER_FITS = "Request too large for"  # A 429, for more tokens than a whole minute allows.
_REQUEST_CODES = {"context_length_exceeded", "invalid_prompt", "invalid_request_error"}


def blame_for(status: int, reply: Json, has_worked: bool) -> Blame:
    """`has_worked` says that this key and model have given an answer in this run."""
    error = as_object(reply.get("error"))
    message = as_text(error.get("message"))
    reasons = (detail.get("reason") for detail in objects(error.get("details")))
    codes = set(map(as_text, (error.get("code"), error.get("type"), *reasons)))
    if status in (401, 402) or codes & _ACCOUNT_CODES or message.startswith(_ACCOUNT_MESSAGES):
        return "account"
    if status in (403, 404):
        return "request" if has_worked else "setup"
    if message.startswith(_NEVER_FITS):
        return "request"
    if status == 200:  # In a stream that had already begun.
        return "request" if codes & _REQUEST_CODES else "service"
    return "request" if 400 <= status < 500 and status not in (408, 429) else "service"
