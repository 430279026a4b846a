"""The commands and their flags. Each imports what it needs on use, so that --help is quick."""
