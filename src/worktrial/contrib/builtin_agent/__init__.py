"""The reference agent: a process on the host that reaches only the gateway and the bridges."""
