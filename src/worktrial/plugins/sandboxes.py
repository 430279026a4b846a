"""Helpers for providers: images, fleets, runtimes, leases and the sandbox client."""

from typing import TYPE_CHECKING

from worktrial.core.lazy import imported_on_use

if TYPE_CHECKING:
    from worktrial.core import leases
    from worktrial.core.containers import ROOT, Containers, Executed, Execution, Health, Source
    from worktrial.core.environment import Hardware, Image, Network, Start, as_network, full_name
    from worktrial.core.sandbox import (
        MAX_FILES,
        Ability,
        Kept,
        LeavesMachines,
        OpenSandbox,
        Sink,
        SubmissionRefused,
    )
    from worktrial.guest import wire
    from worktrial.sandbox import conda_forge, local_diagnosis, machine_folders, runtime, seccomp
    from worktrial.sandbox.bootstrap import GUEST_THREADS, guest_limits
    from worktrial.sandbox.channel import PATIENCE, broken
    from worktrial.sandbox.client import open_sandbox, via_proxy, why_unusable
    from worktrial.sandbox.files import Receiver, explain_refusal
    from worktrial.sandbox.fleet.factory import known_hosts_of
    from worktrial.sandbox.fleet.fleet import Fleet
    from worktrial.sandbox.fleet.inside import launcher
    from worktrial.sandbox.fleet.inside.launcher import MARK
    from worktrial.sandbox.fleet.remote import (
        Address,
        Answer,
        RemoteMachine,
        Unreachable,
        launcher_line,
        trial_request,
    )
    from worktrial.sandbox.fleet.settings import FleetSettings
    from worktrial.sandbox.host_view import HostView, closed_to_others
    from worktrial.sandbox.installers import downloaded, from_pip, run_installer
    from worktrial.sandbox.local import boot_layout
    from worktrial.sandbox.local_layout import on_host_programs
    from worktrial.sandbox.process import ProcessProvider
    from worktrial.sandbox.roots import host, image_cache, packages
    from worktrial.sandbox.roots.archive import BadImage, unpack
    from worktrial.sandbox.roots.host import SYSTEM_PATH, identity, setpriv_options
    from worktrial.sandbox.roots.root import MOUNTS, ROOTS_VARIABLES, WORKSPACE, Root, root_of
    from worktrial.sandbox.runtime import portable_python, this_host
else:
    __getattr__ = imported_on_use(__name__, __file__)
