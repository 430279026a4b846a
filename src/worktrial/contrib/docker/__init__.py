"""The `docker` provider: a container for each machine, on any daemon."""
