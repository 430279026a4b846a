"""The tasks of τ-bench and τ²-bench, run from a checkout of either."""
