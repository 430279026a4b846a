"""Does async work for a caller who may have an event loop already, and shows how far it is.

The work always has a thread and a loop of its own, so a script, a notebook and a thread are alike.
"""

import asyncio
import contextlib
import html
import os
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent import futures
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from worktrial.api.questions import naming_the_table
from worktrial.api.sources import inform
from worktrial.core.errors import InputError
from worktrial.core.text import printable, shown

if TYPE_CHECKING:
    from worktrial.runner.progress import Progress

Done = TypeVar("Done")
Work = Callable[["Progress"], Coroutine[Any, Any, Done]]
_PAUSE = 0.5  # Seconds between two drawings of a notebook's progress.


class _Background(Generic[Done]):
    def __init__(self, work: Callable[[], Coroutine[Any, Any, Done]]) -> None:
        self.done: futures.Future[Done] = futures.Future()
        self._stop: futures.Future[None] = futures.Future()
        self._thread = threading.Thread(
            target=copy_context().run, args=(self._run, work), name="worktrial", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def _run(self, work: Callable[[], Coroutine[Any, Any, Done]]) -> None:
        async def until_stopped() -> Done:
            task = asyncio.ensure_future(work())
            asyncio.wrap_future(self._stop).add_done_callback(lambda _: task.cancel())
            return await task

        try:
            self.done.set_result(asyncio.run(until_stopped()))
        except InputError as error:
            self.done.set_exception(naming_the_table(error))
        except BaseException as error:  # noqa: BLE001 - whoever waits raises it again.
            self.done.set_exception(error)

    def stop(self) -> None:
        """Returns once its sandboxes and workers are gone, and the run folder is free."""
        if self._thread.is_alive():
            self._stop.set_result(None)
            self._thread.join()


def wait(
    work: Callable[[], Coroutine[Any, Any, Done]], draw: Callable[[], None] = lambda: None
) -> Done:
    """Whatever ends the wait, such as Ctrl-C or a test's time limit, first ends the work."""
    background = _Background(work)
    try:
        background.start()
        while not futures.wait([background.done], _PAUSE).done:
            draw()
    finally:
        background.stop()
    return background.done.result()


def attend(work: Work[Done], progress: bool | None) -> Done:
    """`progress` says whether to show it. None does so in a terminal or a notebook."""
    with _showing(progress) as (state, draw):
        return wait(lambda: work(state), draw)


async def attend_async(work: Work[Done], progress: bool | None) -> Done:
    with _showing(progress) as (state, draw):
        background = _Background(lambda: work(state))
        try:
            background.start()
            while not (await asyncio.to_thread(futures.wait, [background.done], _PAUSE)).done:
                draw()
        finally:
            # Not on the caller's loop, which may serve the very agent that is being stopped.
            await asyncio.to_thread(background.stop)
        return background.done.result()


@contextlib.contextmanager
def _showing(wanted: bool | None) -> Iterator[tuple["Progress", Callable[[], None]]]:
    from worktrial.cli.progress import showing_progress
    from worktrial.runner.progress import Progress

    in_notebook = _in_notebook()
    if wanted is None:
        is_watched = in_notebook or bool(sys.stderr and sys.stderr.isatty())
        wanted = is_watched and "PYTEST_CURRENT_TEST" not in os.environ
    with contextlib.ExitStack() as stack:
        draw: Callable[[], None] = lambda: None  # noqa: E731
        if not wanted:
            state = Progress(inform)
        elif in_notebook:
            display = _NotebookProgress(state := Progress())
            stack.callback(draw := display.draw)
        else:
            state = stack.enter_context(showing_progress())
        try:
            yield state, draw
        except (KeyboardInterrupt, OSError) as error:
            if state.run:
                kept = f"Finished trials are kept in {shown(state.run)}. The same call resumes."
                error.add_note(kept)
            raise


def _in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


class _NotebookProgress:
    """One output that is drawn anew, which needs no widget."""

    def __init__(self, state: "Progress") -> None:
        self._state, self._notices = state, list[str]()
        self._handle: Any = None
        self._drawn: dict[str, str] = {}
        state.on_notice = self._notices.append

    def draw(self) -> None:
        from worktrial.cli.progress import counts_in_words

        state = self._state
        counts = counts_in_words(state) if state.total else "Getting ready..."
        lines = [printable(line) for line in (*self._notices, counts)]
        bar = f'<progress max="{state.total}" value="{state.done + state.missing}"></progress> '
        *notices, last = map(html.escape, lines)
        body = "<br>".join([*notices, bar * bool(state.total) + last])
        drawn = {
            "text/plain": "\n".join(lines),
            "text/html": f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>',
        }
        if self._handle is None and (state.total or self._drawn):
            display = sys.modules["IPython"].display.display
            self._handle = display(drawn, raw=True, display_id=True)
        elif self._handle is not None and drawn != self._drawn:
            self._handle.update(drawn, raw=True)
        self._drawn = drawn
