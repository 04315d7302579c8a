"""Real servers on loopback, each on a thread of the test's process."""

import contextlib
import threading

import httpx
import pytest

from bert_tf.options.serve import API_KEY_VARIABLE, ServeOptions
from bert_tf.service.server import build_server, listen
from tests import support
from tests.support import Listener


@pytest.fixture(autouse=True)
def no_inherited_key(monkeypatch):
    monkeypatch.delenv(API_KEY_VARIABLE, raising=False)


@pytest.fixture
def serve(tiny_predictor):
    """Starts a service and gives its client, which also has `log`, `port` and `server`."""
    with contextlib.ExitStack() as stack:

        def start(predictor=tiny_predictor, **flags):
            options, log = ServeOptions(model=predictor.folder, **flags), Listener()
            listener = stack.enter_context(listen("127.0.0.1", 0))
            port = listener.getsockname()[1]
            server = build_server(predictor, options, log, lambda: None)
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
            client.log, client.port, client.server = log, port, server
            return stack.enter_context(client)

        yield start


class Gate:
    """Holds the model's batches until it is opened, and keeps what was in them."""

    def __init__(self, predictor):
        self.reached, self.opened, self.batches = threading.Event(), threading.Event(), []

        def run(examples):
            self.batches.append(support.texts_of(examples))
            self.reached.set()
            assert self.opened.wait(120)
            return predictor.backend.run(examples)

        self.predictor = support.with_backend(predictor, run=run)


@pytest.fixture
def gate(tiny_predictor, serve):
    gate = Gate(tiny_predictor)
    yield gate
    gate.opened.set()


@pytest.fixture(scope="session")
def pair_predictor(tmp_path_factory, tiny_checkpoint):
    from bert_tf import api

    folder = tmp_path_factory.mktemp("pairs")
    rows = support.reviews(60).assign(second=support.reviews(60, seed=1)["text"])
    columns = {"text_column": "text", "text_b_column": "second", "label_column": "label"}
    records = api.prepare(
        rows, folder / "records", init_checkpoint=tiny_checkpoint, max_seq_length=32, **columns
    )
    return api.load(api.train(records, folder / "run", **support.QUICK, num_train_epochs=1))
