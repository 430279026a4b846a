"""Harnesses: how to install each agent and what command starts it."""
