"""Concurrent, slow, departing and malformed clients."""

import contextlib
import itertools
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests import support

TEXTS = list(support.reviews(40, seed=7)["text"])
HEAD = b"POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\n"


@pytest.fixture
def post():
    """Sends a request in the background."""
    threads = ThreadPoolExecutor(20)
    yield lambda client, path="/predict", **body: threads.submit(client.post, path, json=body)
    threads.shutdown(wait=False)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.01)


def until_queued(client, count):
    until(lambda: f"\nbert_tf_queued_texts {count}.0\n" in client.get("/metrics").text)


def connect(client, content):
    connection = socket.create_connection(("127.0.0.1", client.port), 120)
    connection.sendall(content)
    return connection


def test_concurrent_requests_share_a_batch_and_each_gets_its_own_answer(
    serve, gate, post, tiny_predictor
):
    client = serve(gate.predictor)
    replies = [post(client, text=TEXTS[0])]
    gate.reached.wait(120)
    replies += [post(client, text=text) for text in TEXTS[1:16]]
    until_queued(client, 16)
    gate.opened.set()
    answers = [list(reply.result().json()["probabilities"].values()) for reply in replies]
    assert list(map(len, gate.batches)) == [1, 15]
    alone = [tiny_predictor.probabilities(text)[0] for text in TEXTS[:16]]
    np.testing.assert_allclose(answers, alone, atol=1e-5)


def test_a_small_request_does_not_wait_for_the_end_of_a_large_one(serve, gate, post):
    client = serve(support.with_backend(gate.predictor, batch_tokens=60))
    large = post(client, texts=TEXTS)
    gate.reached.wait(120)
    small = post(client, text="好")
    until_queued(client, len(TEXTS) + 1)
    gate.opened.set()
    assert large.result().status_code == small.result().status_code == 200
    assert "好" in gate.batches[1] and len(gate.batches) > 5


def test_texts_of_like_length_share_a_batch(serve, gate):
    gate.opened.set()
    texts = ["好" * length for length in (3, 20, 4, 21, 5, 22)]
    client = serve(support.with_backend(gate.predictor, batch_tokens=69))
    assert client.post("/predict", json={"texts": texts}).status_code == 200
    assert [sorted(map(len, batch)) for batch in gate.batches] == [[20, 21, 22], [3, 4, 5]]


def test_streams_run_at_once_and_answers_keep_their_order(serve, tiny_predictor):
    overtaken, calls = threading.Event(), itertools.count()

    def run_in_stream(examples):
        if (call := next(calls)) == 0:
            assert overtaken.wait(120)
        elif call == 2:  # So the other stream's first batch has ended.
            overtaken.set()
        return tiny_predictor.backend.run(examples)

    streams = {"streams": 2, "run_in_stream": run_in_stream, "batch_tokens": 60}
    client = serve(support.with_backend(tiny_predictor, **streams))
    assert client.post("/predict", json={"text": "好"}).status_code == 200
    assert not overtaken.is_set()  # A lone text has all the cores.
    reply = client.post("/predict", json={"texts": TEXTS}).json()
    answers = [list(answer["probabilities"].values()) for answer in reply["predictions"]]
    np.testing.assert_allclose(answers, tiny_predictor.probabilities(TEXTS), atol=1e-5)
    assert overtaken.is_set()


def test_a_full_queue_answers_503_and_recovers(serve, gate, post):
    client = serve(gate.predictor, max_batch_size=3, max_queued_texts=3)
    waiting = post(client, texts=TEXTS[:3])
    until_queued(client, 3)
    refused = client.post("/predict", json={"text": "好"})
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert (client.get("/ready").status_code, client.get("/health").status_code) == (503, 200)
    gate.opened.set()
    assert waiting.result().status_code == client.get("/ready").status_code == 200


def test_the_text_of_a_client_that_left_is_never_scored(serve, gate, post):
    client = serve(gate.predictor)
    first = post(client, text="好")
    gate.reached.wait(120)
    with connect(client, HEAD + b'Content-Length: 16\r\n\r\n{"text": "gone"}'):
        until_queued(client, 2)
    until_queued(client, 1)
    gate.opened.set()
    assert first.result().status_code == post(client, text="差").result().status_code == 200
    assert gate.batches == [["好"], ["差"]]


def test_stalled_clients_are_dropped_but_one_waiting_for_the_model_is_not(serve, gate, post):
    client = serve(gate.predictor, client_timeout=0.5)
    waiting = post(client, text="好")
    gate.reached.wait(120)
    starts = [b"", HEAD, HEAD + b"Content-Length: 9\r\n\r\n{"]
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(connect(client, start)) for start in starts]
        replies = [connection.makefile("rb").read() for connection in connections]
    assert [reply[:12] for reply in replies] == [b"", b"", b"HTTP/1.1 408"]
    with connect(client, b"") as connection:  # Lets a second time limit go by.
        assert connection.recv(1) == b""
    gate.opened.set()
    assert waiting.result().status_code == 200


def test_unfinished_uploads_share_a_limited_memory(serve):
    client = serve(max_body_bytes=100)
    start = HEAD + b"Content-Length: 100\r\n\r\n" + b" " * 99
    body = json.dumps({"text": "a" * 80})
    with contextlib.ExitStack() as stack:
        for _ in range(64):
            stack.enter_context(connect(client, start))
        until(lambda: len(client.server.server_state.tasks) == 64)
        assert client.post("/predict", content=body).status_code == 503
    until(lambda: not client.server.server_state.tasks)
    assert client.post("/predict", content=body).status_code == 200


def test_shutdown_finishes_the_requests_in_hand(serve, gate, post):
    client = serve(gate.predictor)
    waiting = post(client, text="好")
    gate.reached.wait(120)
    client.server.should_exit = True
    until(lambda: not client.server.servers[0].is_serving())
    gate.opened.set()
    assert waiting.result().status_code == 200


def test_explanations_queue_apart_from_predictions(serve, post, stand_in):
    predictor, opened = stand_in(), threading.Event()
    explainer = predictor.backend.classifier
    explain = explainer.explain
    explainer.explain = lambda *texts, label: opened.wait(120) and explain(*texts, label=label)
    client = serve(predictor)
    replies = [post(client, "/explain", text="好") for _ in range(5)]
    until(lambda: any(reply.done() for reply in replies))
    predicted = client.post("/predict", json={"text": "好"})
    opened.set()
    assert predicted.status_code == 200
    assert sorted(reply.result().status_code for reply in replies) == [200] * 4 + [503]
