"""Turns an image into a root file system in the cache, for `local` and `qemu`."""
