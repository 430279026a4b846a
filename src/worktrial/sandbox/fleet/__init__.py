"""Where remote machines come from: a pool of existing ones, or commands that make one a trial."""
