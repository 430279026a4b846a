"""Reads Harbor's jobs and trial folders."""
