"""The analyses that need no sampler. Each module is one, with its document and its chart."""
