"""Turns Ctrl-C and SIGTERM into a request, so that training can save before it stops."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def deferred_signals() -> Iterator[Callable[[], int]]:
    """Yields a function that gives the signal so far, or 0. A second Ctrl-C acts at once."""
    received = 0

    def handle(number: int, _: Any) -> None:
        nonlocal received
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received = number

    with handling_signals(handle):
        yield lambda: received


@contextlib.contextmanager
def handling_signals(handler: Any) -> Iterator[None]:
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)
