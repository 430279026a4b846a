"""The sentence that a leaderboard ends on."""

from collections.abc import Sequence, Set

from worktrial.reports.standings import BASELINES, Standing


def who_won(standings: Sequence[Standing], beaten: Set[str]) -> str:
    """`standings` come best first. The first contestant is ahead of `beaten` beyond chance."""
    contestants = [s for s in standings if s.harness not in BASELINES]
    if not contestants:
        return "Only baselines ran, so there is no winner."
    if contestants[0].score is None:
        return "No agent has a graded trial, so there is no winner."
    if len(contestants) == 1:
        return f"There is no other agent to set {contestants[0].system} against."
    sentence = _among(contestants, beaten)
    return f"Baselines aside, {sentence}" if len(contestants) < len(standings) else sentence


def _among(contestants: Sequence[Standing], beaten: Set[str]) -> str:
    leader, *rivals = contestants
    # The strongest doubt is told: the best of those that may yet be better.
    rival = next((s for s in rivals if s.system not in beaten), rivals[0])
    if leader.score is None or rival.score is None:
        return f"{leader.system} leads, but has not won: {rival.system} has no graded trial."
    if not (gap := round(100 * (leader.score - rival.score), 9)):
        return f"{leader.system} and {rival.system} are level, so it is too close to call."
    points = f"{gap:.1f} points" if gap >= 0.05 else "under 0.1 points"
    lead = f"{leader.system} leads {rival.system} by {points}"
    # A run that ends when the scores say so finds more gaps than the ranks allow for.
    if any(s.skipped for s in contestants):
        return f"{lead}. The run stopped early, so only its stopping rule can name a winner."
    if rival.system in beaten:
        return f"{leader.system} wins: it leads {rival.system} by {points}, which is beyond chance."
    if (leader.missing or rival.missing) and leader.score_bounds[0] <= rival.score_bounds[1]:
        return f"{lead}, but has not won: the missing trials could undo that."
    return f"{lead}, but it is too close to call: these trials cannot tell them apart."
