"""`analyze value`: the time and money that a system saves, once its work is reviewed and redone."""
