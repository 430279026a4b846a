"""Why a file cannot be read."""


class BadFile(ValueError):
    """The file's own fault. The message completes a sentence that starts with its name."""


class CannotRead(Exception):
    """Our fault, such as a missing program: the file may be right, so it gets no score.

    The message completes a sentence that starts with the file's name, and says the mend.
    """
