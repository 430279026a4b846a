"""Every Eval Ever, the shared record of evaluations: reading, writing and checking it."""
