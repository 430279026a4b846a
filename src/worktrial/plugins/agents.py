"""Helpers for harnesses: the bridges that offer tools, and what it takes to reach a server."""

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
    from worktrial.core.clock import Clock
    from worktrial.gateway.access import SHORTEST_KEY, headers_of, proxy_for, with_variables
    from worktrial.gateway.loopback import serve
    from worktrial.gateway.service import MAX_WAIT, retry_after
else:
    __getattr__ = imported_on_use(__name__, __file__)
