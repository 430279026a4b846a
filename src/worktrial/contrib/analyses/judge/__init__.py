"""`analyze judge`: how far a judge agrees with people, and what they would have given."""
