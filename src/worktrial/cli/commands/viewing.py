"""The commands that show results in a browser."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, Typer

from worktrial.cli.commands.options import AsJson, Run
from worktrial.cli.sources import Sources, reads_sources
from worktrial.core.flag import Flags

if TYPE_CHECKING:
    from socket import socket

    from worktrial.reports.leaderboard import Leaderboard
    from worktrial.results.about import About
    from worktrial.results.sources import Loaded
    from worktrial.viewer.site import Site

app = Typer()

Html = Annotated[
    Path | None, Option(metavar="FILE", help="Also write one self-contained page, to send round.")
]
References = Annotated[
    bool, Option("--references", help="With --html: include references, and what quotes them.")
]
Port = Annotated[
    int | None, Option(metavar="N", min=0, max=65535, help="Where to listen (7676, if free).")
]
Host = Annotated[
    str, Option(metavar="ADDRESS", help="Any but this machine's loopback needs your own token.")
]
Token = Annotated[
    str | None,
    Option(
        metavar="SECRET",
        envvar="WORKTRIAL_VIEW_TOKEN",
        help="What a visitor must know (a random one). Other users can see a flag's value.",
    ),
]
Browser = Annotated[
    bool, Option("--open/--no-open", help="Open a browser, if this is a terminal on a desktop.")
]


@app.command()
@reads_sources
def view(
    sources: Sources,
    port: Port = None,
    host: Host = "127.0.0.1",
    token: Token = None,
    *,
    flags: Flags,
    browser: Browser = True,
) -> None:
    """Look through results in a browser."""
    from worktrial.cli.terminal import say
    from worktrial.runner.references import find_reference
    from worktrial.runner.trajectories import trajectory_so_far
    from worktrial.viewer.analyses import Analyses
    from worktrial.viewer.serve import listen
    from worktrial.viewer.site import Site
    from worktrial.viewer.source import Source

    with listen(host, port, token) as listener:
        analyses = Analyses(flags)
        source = Source(sources.paths, sources.reading, trajectory_so_far)
        site = Site(source, find_reference, analyses)
        site.prepare()
        for notice in site.source.catalog.loaded.notices:
            say(notice, "dim", stderr=True)
        _serve(site, listener, token, browser)


@app.command()
def label(
    run: Run,
    sample: Annotated[
        int | None, Option(metavar="N", min=1, help="How many trials in all (30 a system).")
    ] = None,
    export: Annotated[
        Path | None, Option(metavar="FILE", help="Write the sample as an .xlsx or .csv sheet.")
    ] = None,
    import_: Annotated[
        Path | None, Option("--import", metavar="FILE", help="Take in a sheet's verdicts.")
    ] = None,
    name: Annotated[str, Option("--name", metavar="NAME", help="Who is labelling.")] = "",
    serve: Annotated[
        bool, Option(help="Serve the sample. With --no-serve or --json, only progress is told.")
    ] = True,
    port: Port = None,
    host: Host = "127.0.0.1",
    token: Token = None,
    browser: Browser = True,
    as_json: AsJson = False,
) -> None:
    """Have people grade a random sample blind, in a browser or a spreadsheet."""
    from worktrial.cli.results import present
    from worktrial.cli.terminal import print_document, printed, say
    from worktrial.runner.references import find_reference
    from worktrial.viewer import label_progress
    from worktrial.viewer.serve import listen

    site = label_progress.site_of(run, sample, find_reference)
    found = label_progress.label(site, name, export, import_)
    document = label_progress.labelling_document(found)
    if export or import_ or as_json or not serve:
        present(found, document, "json" if as_json else "table")
        return
    with listen(host, port, token) as listener:
        say(printed(lambda: print_document(document)), stderr=True)
        _serve(site, listener, token, browser, name)


def _serve(
    site: "Site", listener: "socket", token: str | None, browser: bool, name: str = ""
) -> None:
    from worktrial.cli.terminal import say
    from worktrial.viewer.serve import address_of, launcher_for, new_token, serve, server_for

    with ExitStack() as stack:
        print(address := address_of(listener, token := token or new_token(), name), flush=True)
        say("Open that address in a browser. Ctrl-C stops the viewer.", "dim", stderr=True)
        if browser and _has_desktop():
            import webbrowser

            webbrowser.open(stack.enter_context(launcher_for(address)).as_uri())
        serve(site, listener, server_for(site, token))


def _has_desktop() -> bool:
    """Without one, a text browser would take over the terminal."""
    import os
    import sys

    has_desktop = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
    return bool(has_desktop) and sys.stdout.isatty()


@dataclass(frozen=True)
class HtmlReport:
    path: Path
    references: bool
    keep_keys: bool
    title: str | None
    about: "About"


def html_report(
    path: Path | None,
    references: bool,
    keep_keys: bool,
    title: str | None,
    about: Path | Mapping[str, Any] | None,
) -> HtmlReport | None:
    """Call it before slow work, so that a slip costs nothing."""
    from worktrial.core.errors import InputError

    if path is None:
        for flag, given in (("--references", references), ("--title", title), ("--about", about)):
            if given:
                raise InputError(
                    f"{flag} is for the page that --html writes. Give --html FILE too."
                )
        return None
    from worktrial.results.about import read_about
    from worktrial.viewer.report import check_report_path

    check_report_path(path)
    return HtmlReport(path, references, keep_keys, title, read_about(about))


def write_html(
    asked: HtmlReport, sources: list[Path], loaded: "Loaded", board: "Leaderboard"
) -> None:
    from worktrial.cli.terminal import say
    from worktrial.core.text import shown
    from worktrial.core.units import format_size
    from worktrial.results.outputs import write_output
    from worktrial.runner.references import find_reference
    from worktrial.viewer.report import report_html

    page = report_html(
        *(loaded, sources, board, find_reference if asked.references else None),
        keep_keys=asked.keep_keys,
        title=asked.title,
        about=asked.about,
    )
    size = format_size(write_output(asked.path, page.encode()).stat().st_size)
    holds = (
        " It shows references."
        if asked.references
        else " It has no references, but has failed trials' work."
    )
    say(f"Wrote {shown(asked.path)} ({size}).{holds * bool(loaded.evidence)}", "dim", stderr=True)
