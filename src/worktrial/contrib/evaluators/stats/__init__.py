"""Compact evaluators: which few tasks to ask, and what their answers say of a target score.

Tasks are indices. Results are systems x tasks arrays of task means on [0, 1], with NaN for gaps.
"""
