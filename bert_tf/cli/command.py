"""What every command does around its work: flags from its options, and one message a mistake."""

import argparse
import dataclasses
import os
import signal
import sys
import typing
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from bert_tf.cli.terminal import printable
from bert_tf.errors import Stopped, UsageError
from bert_tf.options.base import BOOLEANS, Options, Source, kind_of, nearest_name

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


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[:1].upper()}{message[1:]}. See {self.prog} --help.")


def parse_flags(
    options_type: type[Options], command: str, description: str, argv: Sequence[str] | None
) -> dict[str, Any]:
    """The options that were given, by --config or, ahead of it, by flags. Values are strings."""
    fields = dataclasses.fields(options_type)
    parser = _Parser(
        f"bert-tf {command}",
        usage=f"bert-tf {command} {_synopsis(fields)}",
        description=description,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    for field in sorted(fields, key=lambda field: not _is_required(field)):
        _add_flag(parser, field)
    parser.add_argument("--config", metavar="FILE.yaml", help="any of these options; flags win")
    known, extra = parser.parse_known_args(
        _attached(sys.argv[1:] if argv is None else argv, fields)
    )
    names = [field.name for field in fields]
    if extra:
        hint = _suggestion(extra[0].lstrip("-").partition("=")[0], names)
        parser.error(f"unknown argument {extra[0]}{hint}")
    given = vars(known)
    for field in filter(_gathers, fields):
        if field.name in given:
            given[field.name] = _gathered(field, given[field.name])
    if "config" in given:
        given = _read_config(given.pop("config"), names) | given
    for field in filter(_is_required, fields):
        if field.name not in given:
            parser.error(f"{_spelling(field)} is missing: {field.metadata['help']}")
    options_type(**given)  # So that a wrong value is refused before TensorFlow is imported.
    return given


def _attached(argv: Sequence[str], fields: Sequence[dataclasses.Field]) -> list[str]:
    """Settles what argparse gets wrong: `--labels -1,0,1`, and `--context FILE`."""
    is_switch = {f"--{field.name}": kind_of(field) is bool for field in fields}
    words: list[str] = []
    for word in argv:
        last = words[-1] if words else ""
        if is_switch.get(last) and word.lower() not in BOOLEANS:
            words[-1:] = [f"{last}=true", word]
        elif last in is_switch and not word.startswith("--"):
            words[-1] = f"{last}={word}"
        else:
            words.append(word)
    return words


def _is_required(field: dataclasses.Field) -> bool:
    return field.default is dataclasses.MISSING


def _spelling(field: dataclasses.Field) -> str:
    return field.name.upper() if field.metadata.get("positional") else f"--{field.name}"


def _synopsis(fields: Sequence[dataclasses.Field]) -> str:
    positional = [f for f in fields if f.metadata.get("positional")]
    words = [f"{_spelling(f)}…" if _is_required(f) else f"[{_spelling(f)}…]" for f in positional]
    words += [f"--{f.name} X" for f in fields if _is_required(f) and f not in positional]
    return " ".join([*words, "[options]"])


def _add_flag(parser: argparse.ArgumentParser, field: dataclasses.Field) -> None:
    kind, default, help = kind_of(field), field.default, field.metadata["help"]
    if not _is_required(field) and default is not None and default is not False:
        help += (
            f" (default: {','.join(map(str, default)) if isinstance(default, tuple) else default})"
        )
    if field.metadata.get("positional"):
        parser.add_argument(field.name, nargs="*", metavar=field.name.upper(), help=help)
    elif kind is bool:  # Google's flags: --x, --x=true, --x=False and --nox.
        parser.add_argument(f"--{field.name}", nargs="?", const="true", metavar="BOOL", help=help)
        parser.add_argument(
            f"--no{field.name}", dest=field.name, action="store_false", help=argparse.SUPPRESS
        )
    else:
        is_choice = typing.get_origin(kind) is typing.Literal
        metavar = "|".join(typing.get_args(kind)) if is_choice else "N" if kind is int else "X"
        action = "append" if _gathers(field) else "store"
        parser.add_argument(f"--{field.name}", action=action, metavar=metavar, help=help)


def _suggestion(name: str, names: Sequence[str]) -> str:
    nearest = nearest_name(name, names)
    return f" (did you mean --{nearest}?)" if nearest else ""


def _gathered(field: dataclasses.Field, values: list[str]) -> Any:
    """The value of a flag that may be given several times, none of which may be lost."""
    if kind_of(field) is Source:  # Several strings would be texts to the Python API.
        return values[0] if len(values) == 1 else list(map(Path, values))
    if field.metadata.get("repeated"):
        return values if field.metadata.get("verbatim") else ",".join(values)
    if len(values) > 1:
        raise UsageError(f"--{field.name} is given {len(values)} times. This command takes one.")
    return values[0]


def _gathers(field: dataclasses.Field) -> bool:
    return kind_of(field) is Source or any(map(field.metadata.get, ("repeated", "verbatim")))


def _read_config(path: str, names: Sequence[str]) -> dict[str, Any]:
    import yaml

    try:
        # Every value stays a string, as on the command line: YAML would read a label "no" as false.
        config = yaml.load(Path(path).read_bytes(), yaml.BaseLoader) or {}
    except (OSError, yaml.YAMLError) as error:
        raise UsageError(f"Cannot read --config {path}: {error}") from error
    if not isinstance(config, dict):
        raise UsageError(f"{path} should hold lines such as `learning_rate: 3e-5`.")
    for name in config:
        if name not in names:
            raise UsageError(f"{path} has the unknown option {name}{_suggestion(name, names)}.")
    return {name: value for name, value in config.items() if value not in ("", "null", "~")}
