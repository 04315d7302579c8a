"""The one exception for mistakes that a user can put right, and a job's orderly stop."""

import contextlib
from collections.abc import Iterator


class UsageError(Exception):
    """Its message names the file, line or flag at fault, and the remedy."""


class Stopped(KeyboardInterrupt):
    """A job stopped in good order, because a signal asked it to."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@contextlib.contextmanager
def needing_extra(extra: str = "") -> Iterator[None]:
    """Put this around imports that need one of setup.cfg's extras, or else the full install."""
    try:
        yield
    except ModuleNotFoundError as error:
        target = f"'.[{extra}]'" if extra else "."
        raise UsageError(
            f"This needs the package {error.name}. From bert_tf's folder: pip install {target}"
        ) from error
