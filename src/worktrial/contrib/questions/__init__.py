"""Question sets as tasks, and the `answer` check that grades replies to them."""
