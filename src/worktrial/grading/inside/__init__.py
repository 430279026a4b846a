"""Programs that run in a grading sandbox, on its own Python and the standard library alone."""
