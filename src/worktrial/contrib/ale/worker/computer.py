"""A stand-in for cua's `computer`, which a few of ALE's tasks import."""


class Computer:
    def __init__(self, *_: object, **__: object) -> None:
        raise RuntimeError("a task may reach its sandbox only through the session that it is given")
