"""Compact evaluators: build, freeze, replay, audit and assess them. Nothing here runs a trial."""
