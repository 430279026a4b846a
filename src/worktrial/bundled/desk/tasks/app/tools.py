"""A shop's support desk. As in a real one, the tools do not enforce the policy."""

from typing import Any, Dict

Record = Dict[str, Any]


def find_customer(state: Record, email: str) -> Record:
    """Look up a customer: their store credit, saved addresses and order numbers."""
    customer, email = _customer(state, email), email.strip().lower()
    orders = [number for number, order in state["orders"].items() if order["customer"] == email]
    return {**customer, "orders": orders}


def find_order(state: Record, order: str) -> Record:
    """Look up an order by its number."""
    return _order(state, order)


def refund(state: Record, order: str, amount: float) -> str:
    """Pay an amount of an order back to the customer's card."""
    _add(_order(state, order), "refunded", amount)
    return f"Refunded {amount:.2f}."


def give_credit(state: Record, email: str, amount: float) -> str:
    """Add to a customer's store credit."""
    _add(_customer(state, email), "credit", amount)
    return f"Added {amount:.2f} of store credit."


def send_replacement(state: Record, order: str, item: str) -> str:
    """Send one more piece of an item in an order, free of charge."""
    items = _order(state, order)["items"]
    if item not in items:
        raise ValueError(f"The order has no such item. It has: {', '.join(items)}.")
    items[item]["replaced"] = items[item].get("replaced", 0) + 1
    return f"A new {item} is on its way."


def cancel_order(state: Record, order: str) -> str:
    """Cancel an order, and pay back all of it."""
    record = _order(state, order)
    record.update(status="cancelled", refunded=record["total"])
    return f"Cancelled, and refunded {record['total']:.2f}."


def change_address(state: Record, order: str, address: str) -> str:
    """Send an order to another of the customer's saved addresses, given by its name."""
    record = _order(state, order)
    saved = _customer(state, record["customer"])["addresses"]
    if address not in saved:
        raise ValueError(
            f"There is no saved address of that name. Choose from: {', '.join(saved)}."
        )
    record["address"] = saved[address]
    return f"It will go to {saved[address]}."


def send_return_label(state: Record, order: str) -> str:
    """Email the customer a prepaid label, with which to send an order back."""
    record = _order(state, order)
    record["return_label"] = _number("RL", order)
    return f"Sent the return label {record['return_label']}."


def escalate(state: Record, order: str) -> str:
    """Open a case on an order, for a manager to decide."""
    record = _order(state, order)
    record["case"] = _number("CS", order)
    return f"Opened the case {record['case']}."


def _customer(state: Record, email: str) -> Record:
    customer: Record = state["customers"].get(email.strip().lower())
    if customer is None:
        raise ValueError("No customer has that email address.")
    return customer


def _order(state: Record, number: str) -> Record:
    order: Record = state["orders"].get(number)
    if order is None:
        raise ValueError("There is no such order. A number is a capital W and four digits.")
    return order


def _add(record: Record, key: str, amount: float) -> None:
    if amount <= 0:
        raise ValueError("The amount must be above 0.")
    record[key] = round(record[key] + amount, 2)


def _number(kind: str, order: str) -> str:
    """The same on every run, so that states can be compared."""
    return f"{kind}-{int(order[1:]) * 7919 % 90000 + 10000}"
