"""Plugins that come with worktrial. Each uses only `worktrial.plugins`, as an outsider would."""
