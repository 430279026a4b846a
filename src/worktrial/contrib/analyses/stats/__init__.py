"""The statistics of these analyses, as pure functions of arrays."""
