"""The one error that means "your input is at fault"."""


class InputError(ValueError):
    """A file, option or value cannot be used. The message names it and the cause, in a line or two."""
