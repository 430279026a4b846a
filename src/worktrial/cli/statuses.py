"""The exit statuses."""

MISSING = 1
BAD_INPUT = 2
BELOW_THRESHOLD = 3
INTERRUPTED = 130

OF_GATE = {"passed": 0, "incomplete": MISSING, "failed": BELOW_THRESHOLD}
