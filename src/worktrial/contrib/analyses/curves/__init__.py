"""`analyze curves`: how a system's score grows with the tokens or the money that it may spend."""
