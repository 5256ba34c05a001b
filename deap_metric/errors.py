"""The error for mistakes that the user can put right."""


class InputError(ValueError):
    """Bad data, a bad file or a bad setting. The message says where, what, and what to do."""
