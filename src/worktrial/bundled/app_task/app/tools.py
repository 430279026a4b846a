"""A tool's first parameter is the state, which it changes in place.

The agent sees the other parameters and the docstring. An exception is the tool's error message.
"""


def find_order(state: dict, order: str) -> dict:
    """Look up an order by its number."""
    if order not in state["orders"]:
        raise ValueError(f"There is no order {order}.")
    return state["orders"][order]


def refund(state: dict, order: str, amount: float) -> str:
    """Pay an order back."""
    find_order(state, order)["refunded"] += amount
    return f"Refunded {amount:.2f}."
