"""A task's app and its user: runs them for one try, and seals what passed."""
