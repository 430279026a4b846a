"""A shell's completion of commands and flags."""

import sys
from pathlib import Path

from support.peers import output_of

COMPLETE = """
eval "$(worktrial --show-completion)"
read -r _ _ _ _ completer _ < <(complete -p worktrial)
complete_last() {
    COMP_WORDS=(worktrial "$@") COMP_CWORD=$#
    $completer worktrial
    echo "${COMPREPLY[@]}"
}
complete_last rep
complete_last report --ht
"""


def test_bash_completes_commands_and_flags(tmp_path):
    env = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "HOME": str(tmp_path)}
    assert output_of("bash", "-ec", COMPLETE, env=env) == "report reproduce\n--html\n"
