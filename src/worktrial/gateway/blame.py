"""Whose doing a server's error is: the agent's only if that is known, and else the service's."""

import json
import re
from dataclasses import dataclass

from worktrial.core.text import shorten
from worktrial.gateway.wire import (
    Blame,
    Json,
    as_count,
    as_object,
    as_text,
    first_object,
    objects,
)

# Each vendor reports an account's end under a status that means something else. Errors may quote
# the request, so only a code, or the very start of a message, is believed.
_ACCOUNT_CODES = {
    *("insufficient_quota", "credit_balance_exhausted", "account_deactivated"),  # OpenAI
    *("organization_usage_limit_exceeded", "organization_spend_limit_exceeded"),
    *("project_spend_limit_exceeded", "api_key_spend_limit_exceeded", "billing_hard_limit_reached"),
    *("billing_error", "enforced_spend_limit_reached"),  # Anthropic
    *("API_KEY_INVALID", "BILLING_DISABLED", "CONSUMER_SUSPENDED", "SERVICE_DISABLED"),  # Google
    *("openrouter_key_limit", "openrouter_guardrail_budget", "openrouter_workspace_budget"),
    *("budget_exceeded", "expired_key"),  # LiteLLM
}
_ACCOUNT = re.compile(
    r"Your credit balance is too low|You have reached your specified"
    r"|(This|Your) (organi[sz]ation|account|workspace) (has been|is) (disabled|suspended|archived)"
    r"|Key limit exceeded|Budget (limit|has been) exceeded|ExceededBudget|API key (expired|not val)"
    r"|Your (project|billing account) has exceeded its .{0,20}spending cap|Your prepayment credits"
    r"|Your team \S+ has either used all available credits"
)
_BLOCKED_CODES = {
    *("content_filter", "content_policy_violation", "image_content_policy_violation"),
    *("bio_policy", "cyber_policy", "misalignment_policy_violation", "data_inspection_failed"),
}
_BLOCKED = re.compile(
    r"(prompt|input|content) (was|has been) flagged|content (filtering|management) policy"
    r"|ContentPolicyViolation|Content Exists Risk|violates usage guidelines|flagged by moderation",
    re.IGNORECASE,
)
_REQUEST_CODES = {
    *("context_length_exceeded", "exceed_context_size_error", "request_too_large"),
    *("string_too_long", "string_above_max_length", "array_above_max_length", "invalid_prompt"),
    *("invalid_image", "invalid_image_format", "invalid_base64_image", "image_too_large"),
    *("image_too_small", "image_parse_error", "unsupported_image_media_type", "empty_image_file"),
    *("invalid_encrypted_content", "tool_use_failed", "json_validate_failed"),
}
_TOO_LONG = re.compile(
    r"context[ _]?(length|size|window|limit)|(prompt|input|request|context) (is )?too long"
    r"|input token count|maximum model length|too many (total text bytes|input tokens|images)",
    re.IGNORECASE,
)
_MALFORMED = re.compile(
    r"(?x) \b(messages|input|contents|tools|system) (\.\d|\[\d|:\ )"  # A place in the request.
    r"| \b(max_\w*tokens|tool_(use|result|calls?|choice)|temperature|top_[pk]|\w+_effort)\b"
    r"| \b(function.?(call|response)|thought.signature|cache_control|anthropic-beta|budget_tokens)"
    r"| (?i: field\ required | extra\ inputs | validation\ error | (must|should)\ alternate"
    r"  | could\ not\ process\ image | not\ valid\ JSON | must\ not\ be\ empty"
    r"  | (invalid|unknown|unrecognized|unsupported|missing\ required)"
    r"    \ (request\ )?(parameter|argument|value|type|schema|json|image|role|name|field) )"
)
# An account's allowance for a minute is too small for the request, so waiting cannot help.
_NEVER_FITS = "Request too large for"
# From llama.cpp, when the requests that share its memory have filled that between them.
_CACHE_FULL = "Context size has been exceeded"
_NO_IMAGES = "image input is not supported"  # From llama.cpp too, as a server error.


@dataclass(frozen=True)
class Failure:
    blame: Blame
    message: str
    may_pass: bool = False  # The same request could succeed soon.
    blocked: bool = False


def error_in(reply: Json) -> Json:
    """In one shape, wherever the server put it. Empty if there is none."""
    choices = (choice.get("error") for choice in objects(reply.get("choices")))
    error = reply.get("error") or next(filter(None, choices), None)
    return {"message": error, "code": reply.get("code")} if as_text(error) else as_object(error)


def failure_of(status: int, reply: Json, text: str, *, has_worked: bool, waits: bool) -> Failure:
    """`text` stands in for a reply with no message. `waits` says that it names a time to wait.

    `has_worked` says that this key and model have given an answer at this endpoint in this run.
    """
    error = error_in(reply) or (reply if status != 200 else {})
    about = as_object(error.get("metadata"))
    message = as_text(error.get("message")) or as_text(error.get("detail"))
    said = f"{message} {as_text(about.get('raw'))}".strip()[:4000]  # OpenRouter quotes a provider.
    said = said or (json.dumps(error)[:4000] if error else text)
    told = shorten(said if status == 200 else f"HTTP {status}: {said}", 300)
    if status == 200 and 400 <= as_count(error.get("code")) < 600:
        status = error["code"]  # The server had begun its reply before it knew.
    codes = _codes_in(error)
    if status == 402 and waits:  # Calls in flight have reserved the credit.
        return Failure("service", told, may_pass=True)
    if status in (401, 402) or codes & _ACCOUNT_CODES or _ACCOUNT.match(message):
        return Failure("account", told)
    if status == 429 and any("PerDay" in code for code in codes):
        return Failure("account", told)
    if said.startswith(_NEVER_FITS):
        return Failure("service", told)
    if error and status != 429:
        if codes & _BLOCKED_CODES or about.get("flagged_input") or _BLOCKED.search(said):
            return Failure("request", told, blocked=True)
        if codes & _REQUEST_CODES or status == 413:
            return Failure("request", told)
        if status in (200, 400, 422) and _TOO_LONG.search(said) and _CACHE_FULL not in said:
            return Failure("request", told)
        names_a_part = as_text(error.get("param")) not in ("", "None", "model")
        if status in (400, 422) and (names_a_part or _MALFORMED.search(said)):
            return Failure("request", told)
    if status in (403, 404) and not has_worked:
        return Failure("setup", told)
    may_pass = status in (200, 408, 409, 429) or (status >= 500 and _NO_IMAGES not in said)
    return Failure("service", told, may_pass=may_pass)


def is_too_long(message: str) -> bool:
    return _TOO_LONG.search(message) is not None


def _codes_in(error: Json) -> set[str]:
    details = [as_object(error.get("details")), *objects(error.get("details"))]
    places = [error, as_object(error.get("metadata")), *details]
    places += [first_object(detail.get("violations")) for detail in details]
    names = ("code", "type", "reason", "error_code", "error_type", "limit_source", "quotaId")
    return {as_text(place.get(name)) for place in places for name in names}
