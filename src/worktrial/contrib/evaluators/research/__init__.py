"""Work that drives runs for evaluators: measuring a live agent, and an agent as the researcher."""
