"""The Evaluation Card: a result with what a reader needs in order to trust it."""
