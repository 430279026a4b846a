"""A pair in blind review, and its ticket: the only thing by which a page knows it."""

import hashlib
import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from worktrial.core.conversation import SEALED_FOLDER
from worktrial.core.errors import InputError
from worktrial.core.tree import digest_of
from worktrial.files.anonymous.names import Names
from worktrial.store.results import StoredTrial
from worktrial.store.reviews import Side
from worktrial.viewer.blind_files import BlindFile, names_in
from worktrial.viewer.catalog import Catalog
from worktrial.viewer.files import file_within, list_files
from worktrial.viewer.links import NotFound
from worktrial.viewer.trial_details import TrialDetails

SIDES = ("left", "right")
MAX_FILES = 12
_NONCE = 12  # Bytes.
_AT_ONCE = 4  # Files, each of which may take a child process.


@dataclass(frozen=True)
class BlindPair:
    catalog: Catalog
    rows: tuple[int, int]
    dealt: datetime

    @classmethod
    def of(cls, catalog: Catalog, ticket: str) -> "BlindPair":
        for run_id in catalog.votes.copies:
            try:
                sealed = bytes.fromhex(ticket)
                opened = _cipher(run_id).decrypt(sealed[:_NONCE], sealed[_NONCE:], None)
            except (ValueError, InvalidTag):
                continue
            *trials, work, microseconds = json.loads(opened)
            left, right = (catalog.votes.rows.get((run_id, trial)) for trial in trials)
            if left is not None and right is not None:
                pair = cls(catalog, (left, right), datetime.fromtimestamp(microseconds / 1e6, UTC))
                if pair._work == work:
                    return pair
            raise NotFound("The work of this pair has changed since it was dealt.")
        raise NotFound("This pair is not of the runs that the viewer shows.")

    def new_ticket(self) -> str:
        """The pair, encrypted with a key that only the run holds, so that it outlives the viewer.

        No two are alike, and all are of one length.
        """
        trials = [stored.record.id for stored in self.stored]
        told = json.dumps([*trials, self._work, round(self.dealt.timestamp() * 1e6)]).encode()
        nonce = secrets.token_bytes(_NONCE)
        return (nonce + _cipher(self.stored[0].run.id).encrypt(nonce, told, None)).hex()

    @cached_property
    def details(self) -> list[TrialDetails]:
        return [TrialDetails(self.catalog, trial) for trial in self.catalog.trials(self.rows)]

    @cached_property
    def stored(self) -> list[StoredTrial]:
        return [self.catalog.loaded.from_runs[row].stored for row in self.rows]

    @cached_property
    def sides(self) -> list[Side]:
        sides = []
        for details, stored in zip(self.details, self.stored, strict=True):
            if not (sealed := details.last_try and details.last_try.submission):
                raise InputError("One of these trials has lost its record.")
            about = {"submission_digest": sealed.digest, "files": sealed.files}
            sides.append(Side(trial=stored.record.id, system=stored.record.system, **about))
        return sides

    @property
    def _work(self) -> str:
        return digest_of([side.submission_digest for side in self.sides])[:8]

    @property
    def can_be_shown(self) -> bool:
        is_sound = all(not d.damage and d.last_try and d.last_try.submission for d in self.details)
        return is_sound and any(list_files(d.detail.deliverables).sizes for d in self.details)

    @property
    def task(self) -> str:
        return str(self.catalog.label(self.rows[0], "title") or self.stored[0].record.task)

    @property
    def _told(self) -> list[str]:
        return [(one.detail.conversation or one.detail).instruction or "" for one in self.details]

    @cached_property
    def names(self) -> Names:
        return names_in(self.catalog).for_task(self._told)

    @property
    def instruction(self) -> str:
        """One system may have been told more, such as how to submit, which would mark it."""
        return self.names.hide(min(self._told, key=len))

    def files(self, side: str) -> list[BlindFile]:
        """Without what the conversation shows already. Their order tells no hidden name."""
        if side not in SIDES:
            raise NotFound("A pair has a left and a right side, and no other.")
        details = self.details[SIDES.index(side)]
        folder, own = details.detail.deliverables, f"{SEALED_FOLDER}/"
        files = [
            BlindFile(file_within(folder, name), name, self.names)
            for name in list_files(folder).sizes
            if not (details.converses and name.startswith(own))
        ]
        return sorted(
            files, key=lambda f: (not f.name.startswith("output/"), "/" in f.name, f.name)
        )

    def shown(self) -> dict[str, tuple[list[BlindFile], int]]:
        """Each side's first few files, ready to be shown, and how many more it has."""
        files = {side: self.files(side) for side in SIDES}
        first = [file for own in files.values() for file in own[:MAX_FILES]]
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(BlindFile.prepare, first))
        return {side: (own[:MAX_FILES], len(own[MAX_FILES:])) for side, own in files.items()}


def _cipher(run_id: str) -> AESGCM:
    """A run's id is random, and no page of blind review shows it."""
    return AESGCM(hashlib.sha256(f"blind review {run_id}".encode()).digest())
