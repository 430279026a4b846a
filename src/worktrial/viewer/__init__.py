"""The web pages: `worktrial view`, and the report that is one HTML file."""
