"""Helpers for messages: errors, names, amounts, and text that nobody vouches for."""

from typing import TYPE_CHECKING

from worktrial.core.lazy import imported_on_use

if TYPE_CHECKING:
    from worktrial.core.errors import FaultKind, Problems, as_fault, first_few, suggest
    from worktrial.core.extras import how_to_install
    from worktrial.core.text import (
        Notify,
        composed,
        end_of,
        last_lines,
        printable,
        shorten,
        shown,
        slug,
    )
    from worktrial.core.units import (
        GB,
        KB,
        MB,
        Duration,
        duration_in_words,
        format_duration,
        format_size,
        format_usd,
        plural,
    )
else:
    __getattr__ = imported_on_use(__name__, __file__)
