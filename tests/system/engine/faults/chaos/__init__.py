"""Runs one experiment twice, in peace and under attack, and holds the two to each other."""
