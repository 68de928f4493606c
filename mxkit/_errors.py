"""The one exception that mxkit raises on purpose."""


class MxkitError(Exception):
    """Something could not run: bad arguments, a bad file or a missing tool. Exit status 2."""
