"""Reads the results and samples of lm-evaluation-harness."""
