from worktrial import Turn

POLICY = {"return": 30, "refund": 5, "delivery": 3, "warranty": 24}


def answer(turn: Turn) -> str:
    for topic, number in POLICY.items():
        if topic in turn.message:
            return f"ANSWER: {number}"
    return "I don't know."
