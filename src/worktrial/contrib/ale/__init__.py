"""Task folders of Agents' Last Exam (ALE), run unchanged."""
