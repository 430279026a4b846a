"""`verify`: whether a result is whole, and whether its headline follows from its rows."""
