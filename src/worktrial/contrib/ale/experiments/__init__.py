"""Reads the experiment files of Agents' Last Exam (ALE) as experiments of ours."""
