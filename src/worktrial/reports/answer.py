"""The answer that a leaderboard opens with: which system to choose, and how sure that is."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import partial

from pydantic import Field

from worktrial.core.errors import first_few
from worktrial.core.records import Record
from worktrial.core.units import format_usd, plural
from worktrial.reports.cautions import Caution, Harm
from worktrial.reports.comparison import Difference
from worktrial.reports.figures import format_interval, format_score
from worktrial.reports.standings import Standing, contestants_among

# A system is as good if it is shown to be no further behind, nor by more of the leader's score.
_MARGIN, _MARGIN_AS_SHARE = 0.05, 0.1
_CHEAPER = 0.9  # Of the leader's cost. A smaller saving is not worth a sentence.
# The share of their tasks that two systems must have in common, to call one as good, or a best bet.
_SAME_WORK, _LIKE_WORK = 0.9, 0.5
_MAX_TRIED = 20
_STOPPED = "The run stopped early, so only its stopping rule can name a winner."

# A's score less B's, exactly as `compare` gives it. None if they have no graded task in common.
Compare = Callable[[str, str], Difference | None]


class Answer(Record):
    headline: str
    sentences: list[str] = Field(default_factory=list)
    caution: str | None = None  # The most harmful that bears on the systems that it names.
    choice: str | None = None  # None if these results support none.
    best: str | None = None  # It has the highest score.
    is_certain: bool = False  # That it is ahead of every other, beyond chance.
    cheaper: str | None = None  # It costs less, and is as good or may be.
    is_as_good: bool = False  # That is shown, to within the margin.

    def without_choice(self, headline: str) -> "Answer":
        kept = self.sentences[:1]  # The score.
        return Answer(headline=headline, sentences=kept, caution=self.caution, best=self.best)


def who_won(standings: Sequence[Standing], beaten: Set[str], compare: Compare) -> str:
    """`standings` come best first. The first contestant is ahead of `beaten` beyond chance."""
    contestants = contestants_among(standings)
    if not contestants:
        return "Only controls ran, so there is no winner."
    if contestants[0].score is None:
        return "No agent has a graded trial, so there is no winner."
    if len(contestants) == 1:
        return f"There is no other agent to set {contestants[0].system} against."
    sentence = _among(contestants, beaten, compare)
    return f"Controls aside, {sentence}" if len(contestants) < len(standings) else sentence


def _rival_among(rivals: Sequence[Standing], beaten: Set[str]) -> Standing:
    """The strongest doubt is told: the best of those that may yet be better."""
    return next((s for s in rivals if s.system not in beaten), rivals[0])


def _among(contestants: Sequence[Standing], beaten: Set[str], compare: Compare) -> str:
    leader, rival = contestants[0], _rival_among(contestants[1:], beaten)
    if leader.score is None or rival.score is None:
        return f"{leader.system} leads, but has not won: {rival.system} has no graded trial."
    if not (gap := round(100 * (leader.score - rival.score), 9)):
        return f"{leader.system} and {rival.system} are level, so it is too close to call."
    points = f"{gap:.1f} points" if gap >= 0.05 else "under 0.1 points"
    lead = f"{leader.system} leads {rival.system} by {points}"
    # A run that ends when the scores say so finds more gaps than the ranks allow for.
    if any(s.skipped for s in contestants):
        return f"{lead}. {_STOPPED}"
    if rival.system in beaten:
        return f"{leader.system} wins: it leads {rival.system} by {points}, which is beyond chance."
    if _missing_could_undo(leader, rival):
        return f"{lead}, but has not won: the missing trials could undo that."
    if (found := compare(leader.system, rival.system)) and found.interval[0] > 0:
        why = why_ranks_overlap(leader, rival, found.tasks, len(contestants))
        return f"{lead}, and `compare` finds it the better of the two. Yet it has not won: {why}."
    return f"{lead}, but it is too close to call: these trials cannot tell them apart."


def _missing_could_undo(ahead: Standing, behind: Standing) -> bool:
    return bool(ahead.missing or behind.missing) and ahead.score_bounds[0] <= behind.score_bounds[1]


def why_ranks_overlap(ahead: Standing, behind: Standing, shared: int, agents: int) -> str:
    """Why the ranks leave open a pair that `compare` tells apart. It is to follow a colon."""
    if _missing_could_undo(ahead, behind):
        return "their missing trials could undo that lead"
    if shared < max(ahead.tasks_graded, behind.tasks_graded):
        own = f"{ahead.tasks_graded:,} and {behind.tasks_graded:,}"
        return f"ranks go by all of each one's tasks ({own}), and not only by those that they share"
    if agents > 2:
        return (
            f"among {agents:,} systems some pairs differ by luck, so ranks ask for more evidence "
            "than one pair does"
        )
    return "the lead only just clears chance, and ranks use a more cautious test"


def answer_of(
    standings: Sequence[Standing], beaten: Set[str], compare: Compare, cautions: Sequence[Caution]
) -> Answer:
    """`standings` come best first, and `cautions` the most harmful first."""
    contestants = contestants_among(standings)
    if not contestants or contestants[0].score is None:
        told = next((caution.text for caution in cautions), None)
        return Answer(headline=who_won(standings, beaten, compare), caution=told)
    contest = _Contest(contestants, beaten, compare)
    answer = contest.answer()
    idle = next((s for s in standings if (s.harness or s.system) == "noop" and s.score), None)
    lead, more = idle and contest.fair_lead(idle), []
    if all(s.score is not None for s in contestants) and (
        not contestants[0].score or (lead and lead.difference <= 0)
    ):
        answer = answer.without_choice("No agent does better than doing nothing.")
    elif idle and lead and lead.interval[0] <= 0:
        more.append(
            f"{answer.best} cannot be told from doing nothing, which scores "
            f"{format_score(idle.score)}."
        )
    if unfinished := sum(s.missing_by_cause.get("pending", 0) for s in contestants):
        more.append(f"This may change, with {plural(unfinished, 'trial')} not finished yet.")
    named = {answer.best, answer.cheaper, answer.choice}
    bearing = (c for c in cautions if not c.systems or named.intersection(c.systems))
    caution = next((c.text for c in bearing if c.harm < Harm.DETAIL), None)
    return answer.model_copy(update={"sentences": answer.sentences + more, "caution": caution})


class _Contest:
    def __init__(self, contestants: Sequence[Standing], beaten: Set[str], compare: Compare) -> None:
        self.contestants, self.beaten = contestants, beaten
        self.leader, *self.rivals = contestants
        top = self.leader.score or 0
        self.level = [s for s in contestants if s.score is not None and top - s.score < 1e-9]
        self.stopped_early = any(s.skipped for s in contestants)
        self.lead_over = partial(compare, self.leader.system)

    def answer(self) -> Answer:
        leader, name = self.leader, self.leader.system
        span = format_interval(leader.score_interval).replace("-", " to ")
        score = (
            f"{format_score(leader.score)} on {plural(leader.tasks_graded, 'task')}, and would "
            f"likely score {span} on others like them (95%)."
        )
        if not self.rivals:
            alone = [f"It scores {score}"] + [self._costs(leader)] * bool(leader.cost_per_trial_usd)
            headline = f"{name} is the only agent here, so there is nothing to choose."
            return Answer(headline=headline, sentences=alone, best=name)
        is_certain = not self.stopped_early and all(s.system in self.beaten for s in self.rivals)
        cheaper, is_as_good = self._cheaper()
        choice, headline = self._choice(is_certain, cheaper, is_as_good)
        has = "shares" if self.level[1:] else "has"
        sentences = [f"{name} {has} the highest score: {score}", self._how_sure(is_certain)]
        return Answer(
            headline=headline,
            sentences=[*sentences, *filter(None, [self._for_less(cheaper, is_as_good)])],
            choice=choice,
            best=name,
            is_certain=is_certain,
            cheaper=cheaper and cheaper.system,
            is_as_good=is_as_good,
        )

    def fair_lead(self, other: Standing, share: float = _SAME_WORK) -> Difference | None:
        """None unless the two have that `share` of their graded tasks in common."""
        lead = self.lead_over(other.system)
        most = max(self.leader.tasks_graded, other.tasks_graded)
        return lead if lead and lead.tasks >= share * most else None

    def _is_behind(self, other: Standing) -> bool:
        return (lead := self.lead_over(other.system)) is not None and lead.interval[0] > 0

    def _choice(
        self, is_certain: bool, cheaper: Standing | None, is_as_good: bool
    ) -> tuple[str | None, str]:
        name = self.leader.system
        if is_certain:
            return name, f"Choose {name}. It is clearly the best."
        if cheaper and is_as_good and not self._is_behind(cheaper):
            return cheaper.system, f"Choose {cheaper.system}. It is as good as the best, for less."
        lead = self.fair_lead(_rival_among(self.rivals, self.beaten), _LIKE_WORK)
        if lead is None or lead.difference < 0:
            return None, "These results do not say which to choose."
        if len(self.level) == 1:
            price = f", and {cheaper.system} costs less" if cheaper else ""
            return name, f"{name} is the best bet, but that is not certain{price}."
        costs = {s.system: s.cost_per_trial_usd for s in self.level}
        names = first_few(list(costs))
        if None in costs.values() or len(set(costs.values())) == 1:
            return None, f"These are level, so choose on other grounds: {names}."
        name = min(costs, key=lambda system: costs[system] or 0)
        return name, f"{name} is the best bet, as the cheapest of those that are level: {names}."

    def _how_sure(self, is_certain: bool) -> str:
        leader, rival = self.leader, _rival_among(self.rivals, self.beaten)
        if rival.score is None:
            return f"It is not certain to be the best, as {rival.system} has no graded trial."
        if (lead := self.lead_over(rival.system)) is None:
            if is_certain:
                return "Its lead is beyond chance, if all had tasks of the same kind."
            return f"No graded task is known to be common to it and {rival.system}."
        against = f"{_range(lead)} {rival.system} (95%, on {plural(lead.tasks, 'shared task')})"
        if is_certain:
            others = ", and its lead over every other is beyond chance too" * len(self.rivals[1:2])
            return f"It is {against}{others}."
        if self.stopped_early:
            return _STOPPED
        if lead.interval[0] > 0:
            why = why_ranks_overlap(leader, rival, lead.tasks, len(self.contestants))
            return (
                f"Set side by side, it is {against}. Yet it is not certain to be the best: {why}."
            )
        more = sum(s.system not in self.beaten for s in self.rivals) - 1
        others = f" {plural(more, 'more system')} may be the best too." * bool(more)
        return f"It is not certain to be the best: it could be {against}.{others}"

    def _cheaper(self) -> tuple[Standing | None, bool]:
        """The cheapest that is shown to be as good, or else the best that may be."""
        candidates = self._on_frontier()
        top = self.leader.score or 0
        margin = min(_MARGIN, _MARGIN_AS_SHARE * top)
        near = [s for s in candidates if top - (s.score or 0) < margin and not self.stopped_early]
        shown = [s for s, lead in self._costing_less(near) if self._at_worst(s, lead) <= margin]
        if shown:
            return min(reversed(shown), key=self._is_behind), True
        unbeaten = self._costing_less(s for s in candidates if s.system not in self.beaten)
        return next((other for other, _ in unbeaten if not self._is_behind(other)), None), False

    def _on_frontier(self) -> list[Standing]:
        """Those that cost less, from the best, which is from the dearest."""
        most = _CHEAPER * (self.leader.cost_per_trial_usd or 0)
        found = [s for s in self.rivals if s.on_frontier and (s.cost_per_trial_usd or 0) < most]
        return found[:_MAX_TRIED]

    def _costing_less(self, others: Iterable[Standing]) -> Iterator[tuple[Standing, Difference]]:
        """For the same work, since a system is also cheap if it had the cheap tasks."""
        for other in others:
            if (lead := self.fair_lead(other)) and lead.cost_b < _CHEAPER * lead.cost_a:
                yield other, lead

    def _at_worst(self, other: Standing, lead: Difference) -> float:
        """How far it could be behind. Its missing trials never help it."""
        own, leaders = other.score or 0, self.leader.score or 0
        unseen = own - other.score_bounds[0] + self.leader.score_bounds[1] - leaders
        return lead.interval[1] + unseen

    def _costs(self, s: Standing) -> str:
        return f"It costs {format_usd(s.cost_per_trial_usd)} a trial."

    def _for_less(self, cheaper: Standing | None, is_as_good: bool) -> str | None:
        if not any(s.cost_per_trial_usd for s in self.contestants):
            return None
        if (cost := self.leader.cost_per_trial_usd) is None:
            return "Its cost is unknown, and so is whether another is as good for less."
        unknown = [s.system for s in self.rivals if s.cost_per_trial_usd is None]
        aside = f" The cost of {first_few(unknown)} is unknown." * bool(unknown)
        found = next(self._costing_less([cheaper] if cheaper else self._on_frontier()), None)
        if found is None:
            none = "No other is known to cost much less for the same tasks."
            return f"{self._costs(self.leader)} {none}{aside}"
        other, lead = found
        costs = f"{format_usd(other.cost_per_trial_usd)} a trial against {format_usd(cost)}"
        if not cheaper:
            return (
                f"None is shown to be as good for less. The best of the cheaper is {other.system}, "
                f"which scores {format_score(other.score)} at {costs}.{aside}"
            )
        worst = f"{100 * min(max(self._at_worst(other, lead), 0), 1):.1f} points worse"
        if is_as_good:
            nearly = "nearly " * self._is_behind(other)
            return (
                f"{other.system} is {nearly}as good for less: {costs}. It scores "
                f"{format_score(other.score)}, and is at most {worst} (95%)."
            )
        return (
            f"{other.system} costs less, {costs}, and scores {format_score(other.score)}. "
            f"It may be as good, but could be {worst} (95%)."
        )


def _range(lead: Difference) -> str:
    low, high = (f"{100 * abs(end):.1f}" for end in lead.interval)
    if lead.interval[0] > 0:
        return f"{low} to {high} points better than"
    if lead.interval[1] < 0:
        return f"{high} to {low} points worse than"
    return f"from {low} points worse to {high} better than"
