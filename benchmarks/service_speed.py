"""Requests a second under concurrent clients: our service, then the usual tutorial server."""

import argparse
import contextlib
import csv
import dataclasses
import http.client
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks.timing import in_batches, timed
from bert_tf import api
from bert_tf.options.serve import API_KEY_VARIABLE, ServeOptions

_SECONDS_TO_START = 600


@dataclasses.dataclass(frozen=True)
class Server:
    process: subprocess.Popen
    port: int
    log: Path


@dataclasses.dataclass(frozen=True)
class Load:
    answers: dict[str, list[float]]  # Probabilities, by text.
    latencies: list[float]
    seconds: float

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds


def our_command(model: str, python: str = sys.executable) -> list[str]:
    return [python, "-m", "bert_tf.serve", "--model", model, "--port", "0"]


@contextlib.contextmanager
def running(command: Sequence[str], cwd: Path | None = None) -> Iterator[Server]:
    """Starts a server that prints its loopback address when it is ready, and stops it after."""
    environment = {name: value for name, value in os.environ.items() if name != API_KEY_VARIABLE}
    with (
        tempfile.NamedTemporaryFile() as output,
        subprocess.Popen(
            command, stdout=output, stderr=output, env=environment, cwd=cwd
        ) as process,
    ):
        log, deadline = Path(output.name), time.monotonic() + _SECONDS_TO_START
        try:
            while not (found := re.search(rb"http://127\.0\.0\.1:(\d+)\D", log.read_bytes())):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"The server did not start:\n{log.read_text()}")
                time.sleep(0.1)
            yield Server(process, int(found[1]), log)
        finally:
            process.terminate()


def post(port: int, texts: Sequence[str]) -> None:
    """In the largest batches that the service takes."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for some in in_batches(texts, ServeOptions.max_batch_size):
        body, headers = json.dumps({"texts": some}).encode(), {"Content-Type": "application/json"}
        direct.open(
            urllib.request.Request(f"http://127.0.0.1:{port}/predict", body, headers)
        ).read()


def drive(port: int, texts: Sequence[str], clients: int, seconds: float) -> Load:
    """Each client sends its next text when the last is answered, until time or texts run out."""
    unsent, answers, latencies = iter(texts), {}, []
    start = time.perf_counter()

    def client(_: int) -> None:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, 300)) as connection:
            for text in unsent:
                if (sent := time.perf_counter()) > start + seconds:
                    break
                body = json.dumps({"text": text}).encode()
                connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                reply = response.read()
                latencies.append(time.perf_counter() - sent)
                if response.status != 200:
                    raise RuntimeError(f"The server answered {response.status}: {reply!r}")
                answers[text] = list(json.loads(reply)["probabilities"].values())

    with ThreadPoolExecutor(clients) as threads:
        list(threads.map(client, range(clients)))
    return Load(answers, latencies, time.perf_counter() - start)


def measure(
    command: Sequence[str], texts: list[str], clients: int, seconds: float
) -> tuple[Load, Load]:
    """Under all the clients, then under one that sends the same texts again."""
    with running(command) as server:
        drive(server.port, texts[:clients], clients, seconds)  # Warm-up.
        together = drive(server.port, texts[clients:], clients, seconds)
        return together, drive(server.port, list(together.answers), 1, seconds / 2)


def distinct_texts(path: str, column: str) -> list[str]:
    with open(path, encoding="utf-8-sig", newline="") as file:
        texts = sorted({row[column] for row in csv.DictReader(file) if row[column].strip()})
    random.Random(0).shuffle(texts)
    return texts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="an export or a run")
    parser.add_argument("--texts", required=True, help="a CSV file in UTF-8")
    parser.add_argument("--text_column", default="text")
    parser.add_argument("--peer_python", help="an interpreter with torch, transformers and flask")
    parser.add_argument("--peer_model", default="google-bert/bert-base-chinese")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=20, help="for each server")
    flags = parser.parse_args()
    texts = distinct_texts(flags.texts, flags.text_column)
    commands = {"bert-tf serve": our_command(flags.model)}
    if flags.peer_python:
        script = str(Path(__file__).parent / "peers/flask_server.py")
        commands["Flask, transformers"] = [flags.peer_python, script, "--model", flags.peer_model]
    results = [measure(line, texts, flags.clients, flags.seconds) for line in commands.values()]

    rows = [
        (name, clients, len(load.latencies), load.rate, *np.percentile(load.latencies, [50, 99]))
        for name, loads in zip(commands, results, strict=True)
        for clients, load in zip((flags.clients, 1), loads, strict=True)
    ]
    header = ["Server", "Clients", "Requests", "Requests a second", "p50 (s)", "p99 (s)"]
    print(tabulate(rows, header, "github", floatfmt=("", "", "", ".1f", ".3f", ".3f")), end="\n\n")
    together, singly = results[0]
    predictor, texts = api.load(flags.model), list(together.answers)
    own = statistics.median(timed(predictor.predict, [texts], len(texts), passes=1)["rates"])
    print(f"The Python API: {own:.0f} texts a second. The service has {together.rate / own:.2f}×.")
    if flags.peer_python:
        print(f"Ratio under {flags.clients} clients: {together.rate / results[1][0].rate:.1f}×.")
    alone = np.array(list(singly.answers.values()))
    batched = np.array([together.answers[text] for text in singly.answers])
    differences = np.abs(alone - batched).max(axis=1)
    print(
        f"Concurrent against single answers, on {len(alone):,} texts: largest difference in a "
        f"probability {differences.max():.2g}, mean {differences.mean():.2g}; "
        f"{(alone.argmax(axis=1) != batched.argmax(axis=1)).sum()} labels differ."
    )


if __name__ == "__main__":
    main()
