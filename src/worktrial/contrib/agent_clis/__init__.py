"""Harnesses for other people's agents: Claude Code, Codex, Gemini CLI, OpenCode and more."""
