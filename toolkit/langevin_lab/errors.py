"""The one error that users are meant to read."""


class InputError(ValueError):
    """A fault in the user's input. The message names the cause and the remedy."""
