"""Importing this does the slow work that every command would repeat. See warm_start.py."""

import functools
import gc
import importlib
import inspect
import pkgutil
import re
import sys

import typer.main

import worktrial
from worktrial.cli.app import build_app, main
from worktrial.core import registry
from worktrial.files.text import decode
from worktrial.sandbox.bootstrap import guest_source

__all__ = ["add_to_path", "main"]

PACKAGES = (
    "agents",
    "authoring",
    "bridges",
    "cli",
    "gateway",
    "grading",
    "reports",
    "runner",
    "tasks",
    "viewer",
)
LEFT_OUT = re.compile(r"\.(inside|llama)\b")
LIBRARIES = (
    "genai_prices",
    "matplotlib.figure",
    "openpyxl",
    "scipy.optimize",
    "scipy.special",
    "uvicorn",
)


def add_to_path(folder):
    """And forget what was worked out from the plugins that were installed before."""
    sys.path.insert(0, folder)
    for name, module in list(sys.modules.items()):
        if name.startswith("worktrial."):
            for thing in vars(module).values():
                if inspect.isroutine(thing) and hasattr(thing, "cache_clear"):
                    thing.cache_clear()


for library in LIBRARIES:
    importlib.import_module(library)
for module in pkgutil.walk_packages(worktrial.__path__, "worktrial."):
    if module.name.split(".")[1] in PACKAGES and not LEFT_OUT.search(module.name):
        importlib.import_module(module.name)

for kind in ("task format", "check", "reader"):
    registry.load_all(kind)

typer.main.get_command = functools.cache(typer.main.get_command)
typer.main.get_command(build_app())
decode(b"text")
guest_source(with_bytecode=True)
gc.freeze()  # Or a command's first collection would copy every page of what was imported.
