"""Reads task_card.json. The cards are irregular, so what is not understood is passed over."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from worktrial.plugins import InputError, Limits
from worktrial.plugins.files import read_text
from worktrial.plugins.text import GB, MB, shown

_USUAL_MEMORY = 15 * GB
# Gigabytes for each processor, by the family and the kind of a Google Cloud machine.
_MEMORY_SHARES = {"c4-standard": 3.75, "standard": 4, "highmem": 8}


@dataclass(frozen=True)
class Card:
    snapshot: str  # Which of an environment's machines it runs on.
    limits: Limits
    labels: dict[str, str | float]
    lists_input: bool
    lists_reference: bool
    needs_gpu: bool
    needs_credentials: bool  # For the agent.
    has_judge: bool


def read_card(folder: Path) -> Card:
    card = _parsed(path := folder / "task_card.json")
    machine, taxonomy = _section(card, "vm") or card, _section(card, "taxonomy")
    seconds = machine.get("timeout_s", machine.get("timeout", 7200))
    if not _is_amount(seconds):
        raise InputError(
            f"{shown(path)}: the timeout should be a number of seconds above 0, without quotes, "
            f"but is {seconds!r}."
        )
    snapshot = str(machine.get("snapshot") or machine.get("vm_category") or "")
    labels = {
        "title": card.get("title"),
        "industry": taxonomy.get("domain_code"),  # What our own tasks call it.
        "cluster": taxonomy.get("domain_code"),
        "subdomain": taxonomy.get("subdomain_code"),
    }
    return Card(
        snapshot=snapshot,
        limits=Limits(time=seconds, memory=_memory(machine)),
        labels={key: value for key, value in labels.items() if isinstance(value, str)},
        lists_input=bool(card.get("inputFiles")),
        # Most cards list the agent's deliverables under this key.
        lists_reference=bool(re.search(r'["/]reference/', json.dumps(card.get("referenceFiles")))),
        needs_gpu=snapshot.startswith("gpu"),
        needs_credentials=bool(card.get("requiredCredentials")),
        has_judge=bool(card.get("evaluatorCredentials")),
    )


def _parsed(path: Path) -> dict[str, Any]:
    try:
        card = json.loads(read_text(path, 4 * MB))
    except json.JSONDecodeError as error:
        raise InputError(f"{shown(path)}:{error.lineno}: not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError):
        card = None
    if not isinstance(card, dict):
        raise InputError(f"{shown(path)}: should hold one JSON object.")
    return card


def _memory(machine: dict[str, Any]) -> int:
    if _is_amount(gigabytes := machine.get("memory_gb", 0)) and gigabytes >= 1:
        return int(gigabytes * GB)
    name = str(machine.get("machineType"))
    if custom := re.fullmatch(r"\w+-custom-\d+-([1-9]\d{2,7})", name):
        return int(custom[1]) * MB
    if usual := re.fullmatch(r"(\w+-(standard|highmem))-([1-9]\d{0,3})", name):
        return int(_MEMORY_SHARES.get(usual[1], _MEMORY_SHARES[usual[2]]) * int(usual[3]) * GB)
    return _USUAL_MEMORY


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < 1e9


def _section(card: dict[str, Any], key: str) -> dict[str, Any]:
    section = card.get(key)
    return section if isinstance(section, dict) else {}
