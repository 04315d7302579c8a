"""What every command does around its work: parse flags, and end a mistake with one message."""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from bert_tf.cli.flags import parse_flags
from bert_tf.cli.terminal import printable
from bert_tf.errors import Stopped, UsageError
from bert_tf.options.base import Options

Main = Callable[..., None]


def command(name: str, options_type: type[Options]) -> Callable[[Callable[..., None]], Main]:
    """Turns a function of the given options into `main(argv=None)`. Its docstring is the help."""

    def decorate(work: Callable[[dict[str, Any]], None]) -> Main:
        def main(argv: Sequence[str] | None = None) -> None:
            # So that a terminated command, like an interrupted one, removes its half-written files.
            earlier = signal.signal(signal.SIGTERM, _terminate)
            try:
                work(parse_flags(options_type, name, work.__doc__ or "", argv))
            except UsageError as error:
                _exit(f"Error: {error}", 2)
            except Stopped as stop:
                _exit(str(stop), 128 + stop.signal_number)
            except KeyboardInterrupt:
                _exit("Interrupted.", 128 + signal.SIGINT)
            except BrokenPipeError:  # As with `| head`.
                _abandon_standard_output()
                sys.exit(128 + signal.SIGPIPE)
            except OSError as error:  # A full disk under standard output or a temporary file.
                place = f" ({error.filename})" if error.filename else ""
                _exit(f"Error: {error.strerror or error}{place}.", 2)
            finally:
                signal.signal(signal.SIGTERM, earlier)

        main.__doc__ = work.__doc__
        return main

    return decorate


def _terminate(number: int, _: object) -> NoReturn:
    raise Stopped("Terminated.", number)


def _abandon_standard_output() -> None:
    """Else Python would try again to flush it as it exits, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _exit(message: str, status: int) -> NoReturn:
    try:
        sys.stdout.flush()
    except OSError:
        _abandon_standard_output()
    print(printable(message), file=sys.stderr)
    sys.exit(status)
