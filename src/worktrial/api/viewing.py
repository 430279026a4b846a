"""`view` and `label`."""

import os
import threading
import webbrowser
from contextlib import ExitStack
from typing import Any, Self

from worktrial.api.arguments import FilePath, check_count, name_of, optional_path
from worktrial.api.options import flags_of
from worktrial.api.result import Fields, Finding
from worktrial.api.rows import Trials
from worktrial.api.sources import ReadingOptions, Sources, on_disk, one_on_disk, reading_of, told
from worktrial.runner.references import find_reference
from worktrial.runner.trajectories import trajectory_so_far
from worktrial.viewer import label_progress, serve
from worktrial.viewer.analyses import Analyses
from worktrial.viewer.site import Site
from worktrial.viewer.source import Source


class Viewer:
    """It serves until `stop`, the end of a `with` block, or the end of the program."""

    def __init__(self, url: str, resources: ExitStack) -> None:
        self.url = url  # It holds the token.
        self._resources = resources

    def stop(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"The viewer is at {self.url}"


def view(
    sources: Sources,
    *,
    port: int | None = None,
    host: str = "127.0.0.1",
    token: str | None = None,
    open: bool = False,
    **options: Any,
) -> Viewer:
    """Serve the viewer in the background. `options` are the reader's, and such as `evaluator`."""
    check_count("port", port, 0, 65535)
    readers = ReadingOptions.__annotations__.keys() & options.keys()
    reading = reading_of({name: options.pop(name) for name in readers})
    analyses = Analyses(flags_of("view", options))
    paths = [path.absolute() for path in on_disk(sources, "view")]
    site = Site(Source(paths, reading, trajectory_so_far), find_reference, analyses)
    site.prepare()
    return _serve(site, host, port, token, open)


class Labelling(Finding, Fields[label_progress.Labelling]):
    """What `label --json` prints."""


def label(
    run: FilePath | Trials,
    *,
    sample: int | None = None,
    export: FilePath | None = None,
    import_: FilePath | None = None,
    name: str = "",
    serve: bool = True,
    port: int | None = None,
    host: str = "127.0.0.1",
    token: str | None = None,
    open: bool = False,
) -> Labelling | Viewer:
    """Serve a sample blind, in the background. With a sheet or `serve=False`, give the progress."""
    check_count("sample", sample)
    check_count("port", port, 0, 65535)
    site = label_progress.site_of(one_on_disk(run, "label"), sample, find_reference)
    out, back = optional_path(export, "export"), optional_path(import_, "import_")
    found = label_progress.label(site, name := name_of(name or None, "name") or "", out, back)
    if serve and not (out or back):
        return _serve(site, host, port, token, open, name)
    return Labelling._of(found, label_progress.labelling_document)


def _serve(
    site: Site, host: str, port: int | None, token: str | None, open: bool, name: str = ""
) -> Viewer:
    told(site.source.catalog.loaded)
    token = os.environ.get("WORKTRIAL_VIEW_TOKEN") or None if token is None else token
    with ExitStack() as stack:
        listener = stack.enter_context(serve.listen(host, port, token))
        server = serve.server_for(site, token := token or serve.new_token())
        url = serve.address_of(listener, token, name)
        thread = threading.Thread(target=serve.serve, args=(site, listener, server), daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        if open:
            webbrowser.open(stack.enter_context(serve.launcher_for(url)).as_uri())
        return Viewer(url, stack.pop_all())
