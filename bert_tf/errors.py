"""The one exception for mistakes that a user can put right."""


class UsageError(Exception):
    """Its message names the file, line or flag at fault, and the remedy."""


class Stopped(KeyboardInterrupt):
    """A job saved its state and stopped, because a signal asked it to."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number
