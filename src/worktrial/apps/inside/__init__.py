"""What an app's own Python runs. It needs only the standard library of 3.8."""
