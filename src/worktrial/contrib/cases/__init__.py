"""`task import`: a team's past cases of office work, as tasks."""
