"""Good and malformed requests against a service that this starts: statuses, and resident memory."""

import argparse
import contextlib
import http.client
import json
import random
import socket
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import psutil
from tabulate import tabulate

from benchmarks.service_speed import Server, our_command, running
from bert_tf.options.serve import ServeOptions

DROPPED = 0  # In place of a status: the client hangs up without reading one.
CLIENTS = 8
_LIMIT = ServeOptions.max_body_bytes
_HEAD = b"POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\n"


def _text(rng: random.Random) -> str:
    return "".join(chr(rng.randrange(0x4E00, 0x9FA5)) for _ in range(rng.randint(1, 40)))


def _post(body: bytes) -> bytes:
    return _HEAD + b"Content-Length: %d\r\n\r\n" % len(body) + body


def _json(**fields: object) -> bytes:
    return _post(json.dumps(fields).encode())


def _chunked(body: bytes) -> bytes:
    return _HEAD + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)


# Each kind: its weight in the mix, the right status, and its bytes.
KINDS: dict[str, tuple[int, int, Callable[[random.Random], bytes]]] = {
    "one text": (20, 200, lambda rng: _json(text=_text(rng))),
    "a batch": (2, 200, lambda rng: _json(texts=[_text(rng) for _ in range(4)])),
    "control characters": (2, 200, lambda rng: _json(text="\0\x1b[2J\u202e😡" + _text(rng))),
    "no text": (4, 400, lambda rng: _json(text=rng.choice(["", " ", None]))),
    "malformed JSON": (4, 400, lambda rng: _post(b'{"text": "' + _text(rng).encode())),
    "random bytes": (4, 400, lambda rng: _post(rng.randbytes(200))),
    "wrong type": (4, 400, lambda rng: _json(text=rng.choice([1, True, ["好"], {"a": 1e999}]))),
    "lone surrogate": (4, 400, lambda rng: _json(text=_text(rng) + "\ud83d")),
    "deep nesting": (4, 400, lambda rng: _post(b'{"text":' + b"[" * 50_000 + b"]" * 50_000 + b"}")),
    "not HTTP": (2, 400, lambda rng: b"\0" + rng.randbytes(50) + b"\r\n\r\n"),
    "unknown path": (2, 404, lambda rng: b"GET /%f HTTP/1.0\r\n\r\n" % rng.random()),
    "too many texts": (2, 413, lambda rng: _json(texts=["好"] * (ServeOptions.max_batch_size + 1))),
    "oversized body": (1, 413, lambda rng: _post(b" " * (_LIMIT + 1))),
    "oversized chunks": (1, 413, lambda rng: _chunked(b" " * (_LIMIT + 1))),
    "dropped in the headers": (2, DROPPED, lambda rng: _HEAD),
    "dropped in the body": (2, DROPPED, lambda rng: _json(text=_text(rng))[:-3]),
    "dropped before the reply": (2, DROPPED, lambda rng: _json(text=_text(rng))),
}


def soak(port: int, seeds: range) -> Counter[tuple[str, int]]:
    """One request a seed. Counts each kind and status."""
    weights = [weight for weight, _, _ in KINDS.values()]

    def send(seed: int) -> tuple[str, int]:
        rng = random.Random(seed)
        [kind] = rng.choices(list(KINDS), weights)
        _, expected, build = KINDS[kind]
        with socket.create_connection(("127.0.0.1", port), 120) as connection:
            connection.sendall(build(rng))
            if expected == DROPPED:
                return kind, DROPPED
            with http.client.HTTPResponse(connection) as response:
                response.begin()
                if ("error" in json.load(response)) == (response.status == 200):
                    raise RuntimeError(f"{kind}: the body does not fit status {response.status}")
                return kind, response.status

    with ThreadPoolExecutor(CLIENTS) as threads:
        return Counter(threads.map(send, seeds))


def server_errors(port: int) -> list[str]:
    """From the service's own counts, which include the requests of clients that left."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
    return [line for line in lines if 'status="5' in line]


def resident_megabytes(server: Server) -> float:
    return psutil.Process(server.process.pid).memory_info().rss / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="an export or a run, of single texts")
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--warm_up", type=int, default=2000, help="requests before the count")
    flags = parser.parse_args()
    counts: Counter[tuple[str, int]] = Counter()
    with running(our_command(flags.model)) as server:
        soak(server.port, range(flags.requests, flags.requests + flags.warm_up))
        memory = [("warm-up", resident_megabytes(server))]
        for quarter in range(4):
            counts += soak(server.port, range(quarter, flags.requests, 4))
            memory.append((f"{counts.total():,} requests", resident_megabytes(server)))
        errors = server_errors(server.port)
    rows = [(kind, status or "none", count) for (kind, status), count in sorted(counts.items())]
    print(tabulate(rows, ["Request", "Status", "Count"], "github"), end="\n\n")
    print(tabulate(memory, ["After", "Resident MiB"], "github", floatfmt=".1f"), end="\n\n")
    wrong = sum(count for (kind, status), count in counts.items() if status != KINDS[kind][1])
    print(f"Unexpected statuses: {wrong}. 5xx in the service's metrics: {errors or 'none'}.")
    sys.exit(bool(wrong or errors))


if __name__ == "__main__":
    main()
