"""Takes the names of systems, models and their makers out of work that is judged blind."""
