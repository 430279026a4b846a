"""Whose doing a server's error is."""

import json
from typing import Literal

from worktrial.gateway.wire import Json

# The request's (too long a prompt, say); the service's, for now; or the account's, for good.
Blame = Literal["request", "service", "account"]

# Each vendor reports one such state under a status that means something else. Only the text tells.
_ACCOUNT_TROUBLE = (
    "Your credit balance is too low",
    "You have reached your specified",  # A spending limit.
    '"insufficient_quota"',
    "API_KEY_INVALID",
)
_NEVER_FITS = "Request too large for"  # A 429, for more tokens than a whole minute allows.
# A stream has already begun with 200 when these arrive.
_REQUEST_TROUBLE = ('"context_length_exceeded"', '"invalid_prompt"', '"invalid_request_error"')


def blame_for(status: int, reply: Json, answered_before: bool) -> Blame:
    error = json.dumps(reply.get("error"))
    if status in (401, 402) or any(words in error for words in _ACCOUNT_TROUBLE):
        return "account"
    if status in (403, 404):
        # Once the key and the model have worked, these are about the request.
        return "request" if answered_before else "account"
    if _NEVER_FITS in error:
        return "request"
    if status == 200:
        return "request" if any(words in error for words in _REQUEST_TROUBLE) else "service"
    return "request" if 400 <= status < 500 and status not in (408, 429) else "service"
