"""The one exception for what a user can put right, how failures become it, and an orderly stop."""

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
        if error.name == "orbit":  # On Python 3.14, setup.cfg cannot ask for its package.
            target = "--no-deps tf-models-official"
        raise UsageError(
            f"This needs the package {error.name}. From bert_tf's folder: pip install {target}"
        ) from error


@contextlib.contextmanager
def explained(action: str, path: str, *library_errors: type[Exception]) -> Iterator[None]:
    """Turn a full disk, a missing permission or a damaged file into a plain message."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"Cannot {action} {path}: {error.strerror or error}.") from error
    except Exception as error:
        # TensorFlow's OpError is known by its code, without importing it.
        if not (hasattr(error, "error_code") or isinstance(error, library_errors)):
            raise
        # A bucket names the missing permission after the first line.
        cause = " ".join(str(error).split())[:600] or type(error).__name__
        raise UsageError(f"Cannot {action} {path}: {cause}") from error
