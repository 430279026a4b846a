"""Helpers for the machine that worktrial runs on: folders, caches and installed plugins."""

from typing import TYPE_CHECKING

from worktrial.core.lazy import imported_on_use

if TYPE_CHECKING:
    from worktrial.core import registry
    from worktrial.core.appending import append_lines
    from worktrial.core.background import TaskSet, cancel_and_wait
    from worktrial.core.cache import (
        filled_once,
        installed_once,
        locked,
        make_open_folder,
        put_in_place,
        try_lock,
    )
    from worktrial.core.once import Once
    from worktrial.core.places import (
        BUNDLED,
        PACKAGE,
        RUN_MARKER,
        cache_folder,
        is_run_folder,
        own_version,
        private_cache,
        remove_abandoned_scratch,
        remove_tree,
        scratch_folder,
        source_of,
        users_cache,
    )
    from worktrial.core.programs import ProgramFailed, output_of, start_program, why_failed
    from worktrial.core.tree import MAX_ENTRIES, Entry, is_litter, loose_files, sha256_of
else:
    __getattr__ = imported_on_use(__name__, __file__)
