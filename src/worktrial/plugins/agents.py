"""Helpers for harnesses: installing packages, and the bridges that offer tools."""

from typing import TYPE_CHECKING

from worktrial.core.lazy import imported_on_use

if TYPE_CHECKING:
    from worktrial.bridges.desktop import Desktop, Step
    from worktrial.bridges.desktop_tools import name_of
    from worktrial.bridges.server import BridgeServer
    from worktrial.core.agent import (
        PARENT_HEADER,
        Api,
        Bridge,
        ShellText,
        VariableName,
        is_openais_own,
    )
else:
    __getattr__ = imported_on_use(__name__, __file__)
