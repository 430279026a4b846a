"""The answer that a leaderboard opens with: which system to choose, and how sure that is."""

from collections.abc import Callable, Sequence, Set
from functools import partial

from pydantic import Field

from worktrial.core.errors import first_few
from worktrial.core.records import Record
from worktrial.core.stopping import EarlyStop
from worktrial.core.units import format_usd, plural
from worktrial.reports.cautions import Caution, Harm
from worktrial.reports.comparison import Difference
from worktrial.reports.figures import format_interval, format_score
from worktrial.reports.standings import Standing, contestants_among

AS_GOOD = 0.05  # A system that is shown to be no further behind is as good.
_CHEAPER = 0.9  # Of the leader's cost. A smaller saving is not worth a sentence.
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
    is_as_good: bool = False  # That is shown, to within `AS_GOOD`.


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
    answer = _Contest(contestants, beaten, compare).answer()
    named = {answer.best, answer.cheaper, answer.choice}
    bearing = (c for c in cautions if not c.systems or named.intersection(c.systems))
    caution = next((c.text for c in bearing if c.harm < Harm.DETAIL), None)
    idle = (s.score or 0 for s in standings if (s.harness or s.system) == "noop")
    if contestants[0].score <= max(idle, default=0) + 1e-12:
        nothing = "No agent does better than doing nothing."
        sentences = answer.sentences[:1]
        return Answer(headline=nothing, sentences=sentences, caution=caution, best=answer.best)
    return answer.model_copy(update={"caution": caution})


def with_verdict(answer: Answer, standings: Sequence[Standing], stop: EarlyStop) -> Answer:
    """A rule that ended a run of two agents has named the winner, which their ranks cannot."""
    agents = {s.system for s in contestants_among(standings)}
    if not (stop.verdict and stop.skipped) or stop.rule.shadow or agents != set(stop.systems):
        return answer
    winner = stop.systems[stop.verdict == "b"]
    sentences = [
        f"The run stopped early, when its rule found that {stop.reason}."
        if told == _STOPPED
        else told
        for told in answer.sentences
    ]
    headline = f"Choose {winner}. It is the better of the two on exactly these tasks."
    return answer.model_copy(
        update={"headline": headline, "sentences": sentences, "choice": winner}
    )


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
        choice, headline = self._choice(is_certain, cheaper if is_as_good else None)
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

    def _choice(self, is_certain: bool, as_good: Standing | None) -> tuple[str | None, str]:
        name = self.leader.system
        if is_certain:
            return name, f"Choose {name}. It is clearly the best."
        if as_good:
            return as_good.system, f"Choose {as_good.system}. It is as good as the best, for less."
        lead = self.lead_over(_rival_among(self.rivals, self.beaten).system)
        if lead is None or lead.difference < 0:
            return None, "These results do not say which to choose."
        if len(self.level) == 1:
            return name, f"{name} is the best bet, but that is not certain."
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
            return f"It has no graded task in common with {rival.system}, so either may be better."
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
        close = [
            (s, lead)
            for s in self._costing_less()[:_MAX_TRIED]
            if s.system not in self.beaten or (self.leader.score or 0) - (s.score or 0) < AS_GOOD
            if (lead := self.lead_over(s.system))
        ]
        shown = [s for s, lead in close if self._at_worst(s, lead) <= AS_GOOD]
        if shown and not self.stopped_early:
            return shown[-1], True
        return next((s for s, lead in close if lead.interval[0] <= 0), None), False

    def _costing_less(self) -> list[Standing]:
        """Those on the frontier, from the best, which is from the dearest."""
        most = _CHEAPER * (self.leader.cost_per_trial_usd or 0)
        return [s for s in self.rivals if s.on_frontier and (s.cost_per_trial_usd or 0) < most]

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
        if not (other := cheaper or next(iter(self._costing_less()), None)):
            return f"{self._costs(self.leader)} No other is known to cost much less.{aside}"
        costs = f"{format_usd(other.cost_per_trial_usd)} a trial against {format_usd(cost)}"
        if not (cheaper and (lead := self.lead_over(other.system))):
            return (
                f"None is shown to be as good for less. The best of the cheaper is {other.system}, "
                f"which scores {format_score(other.score)} at {costs}.{aside}"
            )
        worst = f"{100 * max(self._at_worst(other, lead), 0):.1f} points worse"
        if is_as_good:
            nearly = "nearly " * (lead.interval[0] > 0)
            return (
                f"{other.system} is {nearly}as good for less: {costs}, and at most {worst} (95%)."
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
