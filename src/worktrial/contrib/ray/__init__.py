"""Boots another provider's machines on the nodes of a Ray cluster.

    the runner ── link ══ Ray ══ forwarder ── node ── the provider's machines

Ray only reserves room and carries bytes. It is loaded in the link, a process of its own, so that
its signal handlers, its printing and its fatal errors never touch the runner.
"""
