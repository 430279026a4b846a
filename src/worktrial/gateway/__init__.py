"""Metered model calls: a sandbox's only way out, and the only holder of real keys."""
