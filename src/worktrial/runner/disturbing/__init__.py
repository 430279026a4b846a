"""Runs each trial again under a disturbance."""
