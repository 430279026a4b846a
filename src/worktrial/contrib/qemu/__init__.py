"""The `qemu` provider: a virtual machine for each trial."""
