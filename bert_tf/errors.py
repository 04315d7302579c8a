"""The one exception for mistakes that a user can put right."""


class UsageError(Exception):
    """Its message names the file, line or flag at fault, and the remedy."""
