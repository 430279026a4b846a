"""Results tables of a strong and a weak system."""

STRONG, WEAK = [1] * 27 + [0] * 3, [1] * 9 + [0] * 21


def table(systems):
    """A score of "" is missing, and one of None was never planned."""
    return "system,harness,task,score\n" + "".join(
        f"{name},{name},t{task},{score}\n"
        for name, scores in systems.items()
        for task, score in enumerate(scores)
        if score is not None
    )
