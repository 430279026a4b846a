"""Importing this does the slow work that every command would repeat. See warm_start.py."""

import functools
import gc
import importlib
import pkgutil
import re

import typer.main

import worktrial
from worktrial.cli.app import build_app, main
from worktrial.core import registry
from worktrial.files.text import decode
from worktrial.sandbox.bootstrap import guest_source

__all__ = ["main"]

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
)
LEFT_OUT = re.compile(r"\.(inside|llama)\b")
LIBRARIES = ("genai_prices", "openpyxl", "scipy.optimize", "scipy.special", "uvicorn")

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
