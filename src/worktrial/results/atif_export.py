"""Writes trajectories in Harbor's Agent Trajectory Interchange Format."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from worktrial.core.records import Usage
from worktrial.core.text import slug
from worktrial.core.trajectory import Observation, Step
from worktrial.results.json_out import dumped, stated
from worktrial.results.origin import Detail
from worktrial.results.outputs import check_output, foreign_file, write_output
from worktrial.results.publishing import Publication
from worktrial.results.runs import column_of_label

VERSION = "ATIF-v1.8"
_MEDIA = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}
_FACTS = ("task", "variant", "benchmark", "system", "repeat", "score", "stop", "fault")

Json = dict[str, Any]


def write_atif(publication: Publication, out: Path) -> list[Path]:
    """One folder for each trial that has a trajectory, with its images beside it."""
    written: dict[Path, None] = {}
    rows = publication.frame.head(len(publication.loaded.evidence)).iter_rows(named=True)
    for index, row in enumerate(rows):
        detail = publication.detail(index)
        if detail.trajectory and detail.trajectory.steps:
            name = f"{slug(row['system'])}.{row['repeat']}.{slug(row['trial'])}"
            # Two runs of one experiment give their trials the same ids.
            names = (name if n == 1 else f"{name}.{n}" for n in count(1))
            paths = (out / slug(row["task"] or "") / each / "trajectory.json" for each in names)
            path = next(path for path in paths if path not in written)
            check_output(path)  # Before its images are replaced.
            whole = _Writer(row, detail, path.parent).whole(detail.trajectory.steps)
            for own in publication.loaded.from_runs[index : index + 1]:
                whole["extra"]["labels"] = {n: row[column_of_label(n)] for n in own.result.labels}
            write_output(path, dumped(whole, indent=1).encode())
            written[path] = None
    return list(written)


class _Writer:
    def __init__(self, row: Json, detail: Detail, folder: Path) -> None:
        self._row, self._detail, self._folder = row, detail, folder
        self._numbers = count(1)
        self._images: dict[str, Json | None] = {}

    def whole(self, steps: Sequence[Step]) -> Json:
        row, detail = self._row, self._detail
        extra = {name: row[name] for name in _FACTS} | {
            "scripted": row["scripted"] or None,
            "checks": [c.model_dump(include={"name", "score", "reason"}) for c in detail.checks],
            "references": list(detail.references),
        }
        every = list(_with_subagents(steps))
        usages = [step.usage for step in every if step.usage]
        costs = [step.cost_usd for step in every if step.usage]
        totals = {
            "total_prompt_tokens": sum(usage.input for usage in usages),
            "total_completion_tokens": sum(usage.output for usage in usages),
            "total_cached_tokens": sum(usage.cache_read for usage in usages),
            "total_cost_usd": None if None in costs else round(sum(filter(None, costs)), 10),
        }
        metrics = stated((totals if usages else {}) | {"total_steps": len(steps)})
        return self._trajectory(steps, row["trial"]) | {
            "final_metrics": metrics,
            "extra": stated(extra),
        }

    def _trajectory(self, steps: Sequence[Step], name: str) -> Json:
        row = self._row
        agent = {
            "name": row["harness"] or row["system"],
            "version": row["harness_version"] or "unknown",
            "model_name": row["model"],
        }
        subagents: list[Json] = []
        written = [self._step(number, step, subagents) for number, step in enumerate(steps, 1)]
        return stated(
            {
                "schema_version": VERSION,
                "session_id": row["trial"],
                "trajectory_id": name,
                "agent": stated(agent),
                "steps": written,
                "subagent_trajectories": subagents,
            }
        )

    def _step(self, number: int, step: Step, subagents: list[Json]) -> Json:
        results = [self._result(seen, step) for seen in step.observations]
        for call, steps in step.subagents.items():
            if steps:
                name = f"{self._row['trial']}.subagent-{next(self._numbers)}"
                subagents.append(self._trajectory(steps, name))
                own = next((r for r in results if r.get("source_call_id") == call), None)
                if own is None:
                    results.append(own := self._result(Observation(call_id=call, content=""), step))
                own["subagent_trajectory_ref"] = [{"trajectory_id": name}]
        only_agents = {
            "model_name": step.model,
            "reasoning_content": step.reasoning or None,
            "tool_calls": [
                {"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments}
                for call in step.tool_calls
            ],
            "metrics": step.usage and _metrics(step.usage, step.cost_usd),
        }
        return stated(
            {
                "step_id": number,
                "source": step.source,
                "timestamp": step.time and step.time.isoformat(),
                "message": self._content(step.message, step.images),
                **(only_agents if step.source == "agent" else {}),
                "observation": results and {"results": results},
                "extra": stated({"error": step.error, "cut_off": step.cut_off or None}),
            }
        )

    def _result(self, seen: Observation, step: Step) -> Json:
        is_own = step.source == "agent" and any(c.id == seen.call_id for c in step.tool_calls)
        return stated(
            {
                "source_call_id": seen.call_id if is_own else None,
                "content": self._content(seen.content, seen.images),
                "extra": {"is_error": True} if seen.is_error else None,
            }
        )

    def _content(self, text: str, images: Sequence[str]) -> str | list[Json]:
        for name in images:
            if name not in self._images:
                self._images[name] = self._copied(name)
        parts = [part for name in images if (part := self._images[name])]
        return [{"type": "text", "text": text}, *parts] if parts else text

    def _copied(self, name: str) -> Json | None:
        """The name came out of a log, so it must not lead out of that log's folder."""
        if self._detail.folder is None or "\0" in name:
            return None
        root = self._detail.folder.resolve()
        source = (root / name).resolve()
        media = _MEDIA.get(source.suffix.lower())
        if not (media and source.is_relative_to(root) and source.is_file()):
            return None
        path = f"images/{len(self._images) + 1}{source.suffix.lower()}"
        copy, picture = self._folder / path, source.read_bytes()
        is_alone = not (self._folder / "trajectory.json").exists()
        if is_alone and copy.exists() and copy.read_bytes() != picture:
            raise foreign_file(copy)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(picture)
        return {"type": "image", "source": {"media_type": f"image/{media}", "path": path}}


def _with_subagents(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for own in step.subagents.values():
            yield from _with_subagents(own)


def _metrics(usage: Usage, cost_usd: float | None) -> Json:
    extra = {"cache_write_tokens": usage.cache_write, "reasoning_tokens": usage.reasoning}
    return stated(
        {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "cached_tokens": usage.cache_read,
            "cost_usd": cost_usd,
            "extra": {name: tokens for name, tokens in extra.items() if tokens},
        }
    )
