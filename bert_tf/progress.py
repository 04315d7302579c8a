"""How long jobs speak without printing: the caller passes a `Progress`."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any

_log = logging.getLogger("bert_tf")

Advance = Callable[[int, str], None]  # Units just done, and a short status.


class Progress:
    """Sends messages to the `bert_tf` logger and shows no bars. Commands use a subclass."""

    def note(self, message: str) -> None:
        _log.info(message)

    def warn(self, message: str) -> None:
        _log.warning(message)

    def scored(self, entry: Mapping[str, Any]) -> None:
        """Training calls this with each new entry of the run's history. It may raise to stop."""

    @contextlib.contextmanager
    def bar(self, title: str, total: int | None, unit: str, done: int = 0) -> Iterator[Advance]:
        yield lambda count, status: None
