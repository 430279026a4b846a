"""The setting `traces`, and what becomes of a turn's spans."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import Field, ValidationError

from worktrial.contrib.services.endpoint import checked_url
from worktrial.contrib.services.genai import calls_in, forest_of, steps_of
from worktrial.contrib.services.receiver import Receiver, Trace
from worktrial.plugins import Reported, SettingError, Settings, TurnContext
from worktrial.plugins.text import Duration, suggest

TRACES_HEADER = "x-worktrial-traces"
_MAX_EMPTY = 3  # Turns in a row with no GenAI span, after which none is waited for.


class TraceSettings(Settings):
    port: int = Field(0, ge=0, le=65535, strict=True)  # By default, any that is free.
    host: str = Field("127.0.0.1", pattern=r"^[\w.:-]+$")
    url: str | None = None  # The receiver as the service reaches it.
    wait: Duration = 10.0  # OpenTelemetry's SDKs send a batch every five seconds.


def trace_settings(given: Any) -> TraceSettings | None:
    if given is None or given is False:
        return None
    if not isinstance(given, int | dict):
        raise SettingError("traces", "write true, a port such as 4318, or {port: 4318, wait: 10s}.")
    fields = {} if given is True else given if isinstance(given, dict) else {"port": given}
    for name in sorted(fields.keys() - TraceSettings.model_fields.keys()):
        mend = suggest(name, TraceSettings.model_fields)
        raise SettingError("traces", f"'{name}' is not known. {mend}")
    try:
        settings = TraceSettings.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        why = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise SettingError("traces", f"{first['loc'][0]}: {why}.") from None
    if settings.url:
        checked_url("traces", settings.url)
    if not settings.port and (settings.url or settings.host in ("0.0.0.0", "::")):
        raise SettingError("traces", "name the `port` too, so that the service can be told of it.")
    return settings


class Tracing:
    def __init__(
        self, settings: TraceSettings, receiver: Receiver, notify: Callable[[str], None]
    ) -> None:
        self._settings, self._receiver, self._notify = settings, receiver, notify
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self._url = (settings.url or f"http://{host}:{receiver.port}").rstrip("/")
        self._empty_turns = 0
        self._late = 0

    def begin(self) -> contextlib.AbstractContextManager[Trace]:
        return self._receiver.trace()

    def values_for(self, trace: Trace) -> dict[str, str]:
        return {"traceparent": trace.traceparent, "traces_url": f"{self._url}/{trace.id}/v1/traces"}

    async def wait_for(self, trace: Trace, context: TurnContext, *, has_crashed: bool) -> None:
        has_genai = any(span.attributes for span in trace.spans)
        if self._receiver.late > self._late:
            self._late, self._empty_turns = self._receiver.late, 0
        # A service that exports nothing must not cost every trial the whole wait.
        if has_genai or self._empty_turns < _MAX_EMPTY:
            with context.clock.stopped():
                await trace.wait_until_whole(self._settings.wait, expects_genai=not has_crashed)
        if any(span.attributes for span in trace.spans):
            self._empty_turns = 0
            if trace.lacks_spans:
                self._notify(
                    "some of a trial's spans did not come in time, or were too many, so its tokens "
                    "are not known. Raise `wait` under `traces`."
                )
        elif not (has_crashed and trace.spans):
            self._empty_turns += 1
            if not has_crashed:
                self._notify(f"a trial has no steps from spans, since {self._why_empty(trace)}")

    def _why_empty(self, trace: Trace) -> str:
        if trace.spans:
            return "none of its spans has a gen_ai attribute. Instrument the agent's model calls."
        if self._receiver.late:
            return "they came too late. Raise `wait` under `traces`."
        if self._receiver.strays:
            return "those that came are in other traces. Have the service read `traceparent`."
        if self._settings.port:
            return f"none came. Have the service export OTLP over HTTP to {self._url}."
        return (
            f"none came. Have the service export to the URL in the header {TRACES_HEADER}, "
            "or name the port that it exports to, as in `traces: 4318`."
        )


def record(
    trace: Trace, context: TurnContext, said: Sequence[str], *, is_first: bool, has_ended: bool
) -> list[Reported]:
    """Adds the steps, and returns the model calls. A part of the tokens is not their total."""
    forest = forest_of(trace.spans)
    for step in steps_of(forest, said, with_system=is_first):
        context.add_step(step)
    calls = calls_in(forest)
    return [*calls, Reported()] if trace.lacks_spans or not has_ended or not calls else calls
