"""A hierarchical model of systems by tasks, its sampler, and its checks."""
