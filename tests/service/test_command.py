"""`bert-tf serve` as a process."""

import socket

import pytest

from benchmarks import service_soak
from benchmarks.service_speed import our_command, running
from bert_tf import api
from bert_tf.errors import UsageError
from tests import support

SERVING_ONNX = """
import os, signal, sys, threading, httpx
from bert_tf import api
from bert_tf.progress import Progress

def call(url):
    try:
        with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
            replies = [client.post(path, json={"text": "好"}) for path in ("/predict", "/explain")]
            replies += [client.get(path) for path in ("/model", "/openapi.json", "/metrics")]
        print([reply.status_code for reply in replies], {"tensorflow", "pandas"} & {*sys.modules})
    finally:
        os.kill(os.getpid(), signal.SIGTERM)

class Caller(Progress):
    def note(self, message):
        if message.startswith("Serving"):
            threading.Thread(target=call, args=(message.split()[-1],)).start()

api.serve(sys.argv[1], port=0, progress=Caller())
"""


def test_a_taken_port_is_refused_before_the_model_is_looked_for(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UsageError, match="--port"):
        api.serve(tmp_path / "absent", port=taken.getsockname()[1])


def test_serving_an_onnx_export_imports_neither_tensorflow_nor_pandas():
    export = support.ROOT / "tests/fixtures/formats/1/onnx"
    done = support.python("-c", SERVING_ONNX, export, cwd=support.ROOT)
    assert done.stdout == "[200, 400, 200, 200, 200] set()\n", done.stderr


def test_the_process_outlasts_malformed_requests_logs_none_and_stops_cleanly(tiny_run):
    with running(our_command(str(tiny_run))) as server:
        service_soak.soak(server.port, range(1000, 1400))
        warm = service_soak.resident_megabytes(server)
        counts = service_soak.soak(server.port, range(600))
        # Keeping the oversized bodies alone would take about 80 MiB.
        assert service_soak.resident_megabytes(server) - warm < 50
        assert set(counts) == {(kind, right) for kind, (_, right, _) in service_soak.KINDS.items()}
        assert service_soak.server_errors(server.port) == []
        server.process.terminate()
        assert server.process.wait(120) == 0
        assert server.log.read_text().splitlines() == [
            f"Serving {tiny_run} (run, float32) at http://127.0.0.1:{server.port}",
            "Stopped.",
        ]
