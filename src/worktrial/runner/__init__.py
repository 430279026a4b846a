"""Plans trials, takes each through its phases, and schedules them."""
