"""The tasks of the bundled suite."""

import yaml

from worktrial.core.places import BUNDLED

FOLDERS = {folder.name: folder for folder in sorted((BUNDLED / "suite/tasks").iterdir())}
TASKS = {name: yaml.safe_load((path / "task.yaml").read_text()) for name, path in FOLDERS.items()}
