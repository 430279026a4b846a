"""Reads the run folders of HELM."""
