"""Reads the log folders of Agents' Last Exam."""
