"""Each analysis, from the results table to a record that is its JSON, and its chart."""
