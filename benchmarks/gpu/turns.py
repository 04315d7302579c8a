"""Contenders compile side by side, which takes minutes, and then have the GPU one at a time."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence

_WARM_UPS = 3  # CUDA graphs are recorded on a shape's second call.
_ROUNDS = 9


def take_turns(one_pass: Callable[[], object], examples: int) -> None:
    """A contender's side: a line when it is ready, then a rate for each line that it is sent."""
    for _ in range(_WARM_UPS):
        one_pass()
    print(0, flush=True)
    for _ in sys.stdin:
        started = time.perf_counter()
        one_pass()
        print(examples / (time.perf_counter() - started), flush=True)
    sys.exit()  # Nothing reads a result.


def rates_in_turn[Key](commands: Mapping[Key, Sequence[str]]) -> dict[Key, list[float]]:
    """Each command is a module and its arguments."""
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes = {
            key: stack.enter_context(subprocess.Popen([sys.executable, "-m", *command], **pipes))  # type: ignore[call-overload]
            for key, command in commands.items()
        }

        def answer(key: Key) -> float:
            return float(processes[key].stdout.readline() or sys.exit(f"{commands[key]} failed."))

        rates: dict[Key, list[float]] = {key: [] for key in processes}
        for key in processes:
            answer(key)
        for _ in range(_ROUNDS):
            for key, process in processes.items():
                print(file=process.stdin, flush=True)
                rates[key].append(answer(key))
        return rates
