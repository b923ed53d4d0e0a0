"""The one error for a user's mistake."""


class InputError(ValueError):
    """A mistake in a file, a config or an argument. The message says where it is and why; the command line exits 2."""
