"""Which features of a request may pass.

A vendor can search the web, run code and read the account's files for whoever asks, and adds new
ways to do so every month. So with no network, only what is listed here as safe is passed on.
"""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import Any

from worktrial.core.agent import Api
from worktrial.gateway.gemini import in_camel_case
from worktrial.gateway.wire import Json, as_text, words


@dataclass(frozen=True)
class _Safe:
    top: frozenset[str]  # The request's own keys.
    keys: frozenset[str]  # Those within it.
    types: frozenset[str]  # The values of `type`.
    data: frozenset[str]  # Keys whose values are the agent's own, such as a tool's schema.


# Of OpenRouter, vLLM and llama.cpp, which take them in each of their APIs.
_SAMPLING = """
    model stream temperature top_p top_k min_p top_a typical_p seed stop frequency_penalty
    presence_penalty repetition_penalty repeat_penalty min_tokens chat_template_kwargs cache_prompt
    skip_special_tokens include_stop_str_in_output stop_token_ids ignore_eos structured_outputs
    guided_json guided_choice guided_regex grammar
    tools tool_choice metadata service_tier cache_control provider session_id user """
_ROUTING = """
    order only ignore sort allow_fallbacks require_parameters data_collection zdr quantizations
    max_price prompt completion """
_OPENAI = """
    parallel_tool_calls stream_options store top_logprobs reasoning safety_identifier
    prompt_cache_key prompt_cache_retention prompt_cache_options """
_OPENAI_KEYS = """
    type role content text name id description strict format detail image_url file_data filename
    input_audio data refusal annotations prompt_cache_breakpoint cache_control mode ttl tools
    include_usage include_obfuscation effort summary syntax definition """

_SAFE: dict[Api, _Safe] = {
    "messages": _Safe(
        words(
            _SAMPLING + "messages max_tokens system thinking stop_sequences output_config speed "
            "output_format context_management compaction inference_geo diagnostics "
            "server_timeout_minutes"
        ),
        words(
            _ROUTING + "type role content text name id description strict cache_control ttl scope "
            "source data media_type title context citations enabled thinking signature tool_use_id "
            "is_error status caller toolset_name tool_name tool tool_references tool_changes "
            "definition defer_loading eager_input_streaming allowed_callers max_characters "
            "disable_parallel_tool_use display_width_px display_height_px display_number "
            "enable_zoom budget_tokens display block_binding prefix_mismatch_behavior effort "
            "format task_budget total remaining edits keep trigger value clear_at_least "
            "clear_tool_inputs exclude_tools instructions pause_after_compaction encrypted_content "
            "output_config clear_at previous_message_id transformations oversized_image"
        ),
        words(
            "text image document search_result base64 content thinking redacted_thinking tool_use "
            "tool_result direct ephemeral custom auto any tool none enabled disabled adaptive "
            "between_tools json_schema tokens compaction summarize tool_reference tool_addition "
            "tool_removal tool_definition server_tool_use tool_search_tool_result all input_tokens "
            "tool_search_tool_search_result tool_uses thinking_turns clear_thinking_20251015 "
            "clear_tool_uses_20250919 compact_20260112 bash_20241022 bash_20250124 memory_20250818 "
            "computer_20241022 computer_20250124 computer_20251124 text_editor_20241022 "
            "text_editor_20250124 text_editor_20250429 text_editor_20250728 "
            "tool_search_tool_regex_20251119 tool_search_tool_bm25_20251119"
        ),
        words("input input_schema input_examples schema citations metadata chat_template_kwargs"),
    ),
    "chat": _Safe(
        words(
            _SAMPLING + _OPENAI + "messages max_tokens max_completion_tokens n logprobs logit_bias "
            "response_format reasoning_effort verbosity prediction functions function_call usage "
            "modalities thinking enable_thinking include_reasoning transforms"
        ),
        words(
            _ROUTING + _OPENAI_KEYS + "url file function function_call arguments tool_calls index "
            "tool_call_id custom input grammar allowed_tools json_schema reasoning thinking "
            "reasoning_content reasoning_details signature max_tokens budget_tokens exclude "
            "enabled include extra_content google thought_signature"
        ),
        words(
            "text image_url input_audio file refusal function custom grammar allowed_tools content "
            "json_schema json_object ephemeral enabled disabled thinking reasoning.text "
            "reasoning.summary reasoning.encrypted"
        ),
        words(
            "parameters schema arguments annotations metadata logit_bias chat_template_kwargs "
            "provider_specific_fields thinking_blocks parsed parsed_arguments "
            "structured_outputs guided_json"
        ),
    ),
    "responses": _Safe(
        words(
            _SAMPLING + _OPENAI + "input instructions include max_output_tokens max_tool_calls "
            "text truncation context_management previous_response_id client_metadata"
        ),
        words(
            _ROUTING + _OPENAI_KEYS + "status phase call_id arguments input output namespace async "
            "caller encrypted_content verbosity context generate_summary compact_threshold "
            "execution defer_loading allowed_callers environment display_width display_height "
            "acknowledged_safety_checks pending_safety_checks code message max_output_length "
            "stdout stderr outcome exit_code signature author recipient reasoning replace add "
            "remove deadline reason current_time"
        ),
        words(
            "message input_text input_image input_file output_text refusal text reasoning "
            "summary_text reasoning_text function function_call function_call_output custom "
            "grammar custom_tool_call custom_tool_call_output namespace additional_tools direct "
            "tool_search tool_search_call tool_search_output local_shell local_shell_call local "
            "local_shell_call_output shell shell_call shell_call_output exit timeout apply_patch "
            "apply_patch_call apply_patch_call_output computer computer_use_preview computer_call "
            "computer_call_output computer_screenshot compaction compaction_trigger allowed_tools "
            "json_schema json_object ephemeral item_reference agent_message encrypted_content "
            "configuration_update reasoning_deadline current_time_reminder clock_call "
            "clock_call_output context_compaction"
        ),
        words(
            "parameters schema output_schema arguments action actions operation annotations "
            "logprobs metadata client_metadata chat_template_kwargs parsed parsed_arguments "
            "internal_chat_message_metadata_passthrough"
        ),
    ),
    "gemini": _Safe(
        words(
            "model contents systemInstruction tools toolConfig generationConfig safetySettings "
            "serviceTier labels generateContentRequest"
        ),
        words(
            "model contents systemInstruction tools generationConfig role parts text thought "
            "thoughtSignature inlineData mimeType data displayName functionCall functionResponse "
            "id name description functionDeclarations codeExecution executableCode language code "
            "codeExecutionResult outcome output computerUse environment behavior level "
            "excludedPredefinedFunctions functionCallingConfig mode allowedFunctionNames category "
            "threshold method temperature topP topK seed candidateCount maxOutputTokens "
            "stopSequences presencePenalty frequencyPenalty responseLogprobs logprobs "
            "responseMimeType responseModalities mediaResolution thinkingConfig includeThoughts "
            "thinkingBudget thinkingLevel"
        ),
        frozenset(),
        words(
            "args response parameters parametersJsonSchema responseSchema responseJsonSchema labels"
        ),
    ),
}
# Even with a network, these would read the account, or spend where the meter cannot see.
_NEVER = words(
    "cachedContent file_id file_ids vector_store_ids fileSearch retrieval connector_id skills "
    "container_id"
)
_NEVER_ON_TOP = _NEVER | words("background conversation prompt thread")
_ADDRESS = re.compile(r"\s*(?!data:)\w+:", re.IGNORECASE)


@dataclass(frozen=True)
class Permits:
    model: str
    web: bool
    own_ids: Set[str]  # Of the try's responses and their items.
    also: Set[str]  # Names that the user vouches for.


def objection_to(api: Api, request: Json, permits: Permits) -> str | None:
    """Why the request may not pass."""
    safe = _SAFE[api]
    for holder, fields in _objects_in(request, safe, permits.also, api == "gemini"):
        known = safe.top if holder is request else safe.keys
        kind = as_text(holder.get("type"))
        is_new = kind and kind not in safe.types and kind not in permits.also
        if is_new and not permits.web:
            return _not_known(kind)
        for key, value in fields:
            if key in permits.also:
                continue
            if value and key in (_NEVER_ON_TOP if holder is request else _NEVER):
                return f"The gateway does not allow '{key}'."
            if key == "container" and isinstance(value, str) and value not in permits.own_ids:
                return "The gateway does not allow a container that this trial did not make."
            if key == "model" and value not in (permits.model, f"models/{permits.model}"):
                return f"This trial may not ask another model, as its '{kind or key}' does."
            if permits.web:
                continue
            if key not in known and key not in safe.data:
                return _not_known(key)
            if isinstance(value, str) and _may_be_fetched(key, value, kind):
                return f"This task has no network, so '{key}' may not hold an address."
        if (
            api == "responses"
            and (stored := _stored_item(holder))
            and stored not in permits.own_ids
        ):
            return f"'{stored[:80]}' names no response or item of this trial."
    return None


def _may_be_fetched(key: str, value: str, kind: str) -> bool:
    if key in ("url", "image_url"):
        return not value.startswith("data:")
    is_encoded = key == "file_data" or (key == "data" and kind != "text")
    return is_encoded and _ADDRESS.match(value) is not None


def _objects_in(
    request: Json, safe: _Safe, also: Set[str], camel_case: bool
) -> Iterator[tuple[Json, list[tuple[str, Any]]]]:
    """Each object that the vendor acts on, and its fields that are set, under their usual names."""
    waiting: list[object] = [request]
    while waiting:
        if isinstance(holder := waiting.pop(), list):
            waiting += holder
        elif isinstance(holder, dict):
            fields = [(key, value) for key, value in holder.items() if value not in (None, [])]
            if camel_case:  # Gemini takes both spellings, even in one object.
                fields = [(in_camel_case(key), value) for key, value in fields]
            waiting += (value for key, value in fields if key not in safe.data and key not in also)
            yield holder, fields


def _stored_item(fields: Json) -> str:
    """The id by which the vendor would look something up in the account."""
    if earlier := fields.get("previous_response_id"):
        return str(earlier)
    kind = fields.get("type") or ("" if fields.get("role") else "item_reference")
    is_bare = kind == "reasoning" and not (fields.get("encrypted_content") or fields.get("content"))
    return str(fields.get("id") or "") if kind == "item_reference" or is_bare else ""


def _not_known(name: str) -> str:
    return (
        f"This task has no network, so '{name[:80]}' is not allowed. If it cannot reach the web, "
        "list it in the agent's allow_features."
    )
