"""Whether a trial that made no call through the gateway is known to have cost nothing."""

_CALL_NO_MODEL = ("oracle", "noop")


def may_bypass_gateway(
    harness: str | None, model: str | None, *, isolated: bool, network: str | None
) -> bool:
    """A harness that we point at a model uses the gateway. Other code uses what it can reach."""
    if harness in _CALL_NO_MODEL or (model is not None and harness != "command"):
        return False
    return not isolated or network not in (None, "none")
