"""Asks the model, through the gateway, in whichever API it speaks."""

import asyncio
import re
import string
from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

from pydantic_ai import exceptions
from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models import Model as Client
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.profiles import ModelProfile, merge_profile
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from worktrial.contrib.builtin_agent.settings import AgentInput
from worktrial.contrib.builtin_agent.window import Window
from worktrial.plugins import ModelAccess
from worktrial.plugins.agents import PARENT_HEADER
from worktrial.plugins.text import printable, shorten

_PAUSES = (0.5, 3.0)  # Before each further try. Few, because the gateway has retried already.
_SILENCE = 3600.0  # A model may think for long, and the trial's time limit still holds.
_NO_MORE_CALLS = "No more calls are allowed"  # On Responses, the gateway says so with a 400.
# Overflows that the library does not recognise: from Gemini, llama.cpp and others.
_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) is too long|input token count", re.I
)


class OutOfBudget(Exception):
    """The gateway admits no more calls."""


class ModelFailure(Exception):
    """Asking again in the same way would not help."""


class Overflow(ModelFailure):
    """The request does not fit the model's context."""


@dataclass(frozen=True)
class Model:
    client: Client
    settings: ModelSettings
    window: Window
    depth: int = 0  # 1 for a sub-agent.

    def under(self, call_id: str) -> "Model":
        """The same model for a sub-agent, whose calls name the tool call that started it."""
        headers = dict(self.settings.get("extra_headers", {}))
        headers[PARENT_HEADER] = quote(call_id, safe=string.punctuation)
        return replace(self, settings=self.settings | {"extra_headers": headers}, depth=1)

    def uncached(self) -> "Model":
        """Writing to the cache costs extra, which is wasted on a prompt that is sent once."""
        return replace(self, settings=self.settings | {"cache": False, "extra_body": None})

    async def ask(
        self, messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition] = ()
    ) -> ModelResponse:
        pauses = list(_PAUSES)
        while True:
            try:
                return await self._stream(messages, tools)
            except exceptions.AgentRunError as error:
                if lasting := _lasting(error):
                    raise lasting from error
                if not pauses:
                    raise ModelFailure(f"the model did not answer: {error}") from error
                log(self.depth, f"trying again after: {error}")
                await asyncio.sleep(pauses.pop(0))

    async def _stream(
        self, messages: Sequence[ModelMessage], tools: Sequence[ToolDefinition]
    ) -> ModelResponse:
        async with model_request_stream(
            self.client,
            messages,
            model_settings=self.settings,
            model_request_parameters=ModelRequestParameters(function_tools=list(tools)),
        ) as stream:
            async for _ in stream:
                pass
        response = stream.get()
        if response.state == "incomplete":
            raise exceptions.UnexpectedModelBehavior("the stream ended before the answer did")
        return response


def _lasting(error: exceptions.AgentRunError) -> Exception | None:
    """What to raise for an error that another try would only meet again."""
    status = error.status_code if isinstance(error, exceptions.ModelHTTPError) else None
    if status == 402 or (status == 400 and _NO_MORE_CALLS in str(error)):
        return OutOfBudget()
    if (
        isinstance(error, exceptions.ModelContextWindowExceededError)
        or status == 413
        or (status != 429 and _TOO_LONG.search(str(error)))
    ):
        return Overflow(f"the request does not fit the model's context: {error}")
    if status is not None and 400 <= status < 500 and status not in (408, 429):
        return ModelFailure(f"the model refused the request: {error}")
    return None


def connect(given: AgentInput) -> Model:
    chosen = given.settings
    settings = ModelSettings(timeout=_SILENCE, max_retries=0)
    profile = ModelProfile()
    if chosen.max_output_tokens is not None:
        settings["max_tokens"] = chosen.max_output_tokens
    if chosen.temperature is not None:
        settings["temperature"] = chosen.temperature
        if given.model.apis[0] == "messages":  # Later versions of the API take no temperature.
            settings["extra_headers"] = {"anthropic-version": "2023-06-01"}
    if chosen.effort is not None:
        settings["thinking"] = chosen.effort
        profile["supports_thinking"] = True  # Else it is dropped, unsaid, for an unknown model.
    # Only Anthropic's models have to be asked to cache, at OpenRouter too.
    if given.model.apis[0] == "messages":
        settings["cache"] = True
        if "anthropic." in given.model.name:  # Bedrock must be told where, for older models.
            profile["supports_auto_cache"] = False
    elif given.model.name.startswith("anthropic/"):
        settings["extra_body"] = {"cache_control": {"type": "ephemeral"}}
    window = Window(given.context_window, chosen.max_output_tokens or 0)
    return Model(_client(given.model, profile), settings, window)


def _client(access: ModelAccess, profile: ModelProfile) -> Client:
    """Each vendor's library takes seconds to import, so only the one in use is."""
    api = access.apis[0]
    if api == "messages":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        anthropic = AnthropicProvider(api_key=access.key, base_url=access.url)
        return AnthropicModel(access.name, provider=anthropic, profile=profile)
    if api == "gemini":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        google = GoogleProvider(api_key=access.key, base_url=access.url)
        return GoogleModel(access.name, provider=google, profile=profile)

    from pydantic_ai.models.openai import (
        OpenAIChatModel,
        OpenAIResponsesModel,
        OpenAIResponsesModelSettings,
    )
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    openai = OpenAIProvider(api_key=access.key, base_url=f"{access.url}/v1")
    if api == "responses":
        unstored = OpenAIResponsesModelSettings(openai_store=False)
        return OpenAIResponsesModel(
            access.name, provider=openai, profile=profile, settings=unstored
        )
    # Without this, a stream that broke would pass for a whole answer.
    whole = OpenAIModelProfile(openai_chat_streaming_requires_finish_reason=True)
    return OpenAIChatModel(access.name, provider=openai, profile=merge_profile(profile, whole))


def log(depth: int, text: str) -> None:
    """One short line for each thing that happens. The trajectory has the whole of it."""
    print("    " * depth + shorten(printable(" ".join(text.split())), 200), flush=True)
