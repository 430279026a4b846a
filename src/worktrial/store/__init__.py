"""The run folder, to which evidence is only ever added."""
