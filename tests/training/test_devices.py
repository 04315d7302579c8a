import json

import pytest
import tensorflow as tf

from bert_tf import api
from bert_tf.errors import UsageError
from bert_tf.options.train import TrainOptions
from bert_tf.training import devices
from tests import support


@pytest.fixture
def stand_in_tpu(monkeypatch):
    """Nothing here reaches a real resolver, which would call the cloud's metadata server."""
    calls = []

    def record(name, result):
        return lambda *arguments, **named: (
            calls.append((name, *arguments, *named.items())) or result
        )

    monkeypatch.setattr(
        tf.distribute.cluster_resolver, "TPUClusterResolver", record("resolve", "R")
    )
    monkeypatch.setattr(tf.config, "experimental_connect_to_cluster", record("connect", None))
    monkeypatch.setattr(tf.tpu.experimental, "initialize_tpu_system", record("initialize", None))
    monkeypatch.setattr(
        tf.distribute, "TPUStrategy", record("strategy", tf.distribute.OneDeviceStrategy("CPU"))
    )
    yield calls
    devices._tpu_strategy.cache_clear()


def test_the_tpu_path_sets_up_in_order_and_trains_compiled_in_bfloat16(
    stand_in_tpu, tiny_records, tmp_path
):
    listener = support.Listener()
    tpu = {"use_tpu": True, "tpu_name": "node", "tpu_zone": "zone", "gcp_project": "project"}
    run = api.train(
        tiny_records, tmp_path, **tpu, learning_rate=3e-3, num_train_epochs=12, progress=listener
    )
    assert stand_in_tpu == [
        ("resolve", ("tpu", "node"), ("zone", "zone"), ("project", "project")),
        ("connect", "R"),
        ("initialize", "R"),
        ("strategy", "R"),
    ]
    assert listener.notes[0].endswith("TPU (OneDeviceStrategy), bfloat16, XLA")
    assert run.record["best"]["dev_accuracy"] > 0.8


def test_a_tpu_that_cannot_be_reached_is_explained(stand_in_tpu, monkeypatch):
    def unreachable(**_):
        raise ValueError("Could not lookup TPU metadata")

    monkeypatch.setattr(tf.distribute.cluster_resolver, "TPUClusterResolver", unreachable)
    with pytest.raises(UsageError, match=r"Could not lookup TPU metadata.*--tpu_name"):
        devices.connect(TrainOptions(output_dir="x", use_tpu=True), support.Listener())


@pytest.mark.parametrize(
    ("capabilities", "precision"),
    [([(9, 0)], "bfloat16"), ([(8, 6), (7, 5)], "float16"), ([(6, 1)], "float32")],
)
def test_precision_follows_the_oldest_gpu(monkeypatch, capabilities, precision):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: capabilities)
    monkeypatch.setattr(
        tf.config.experimental, "get_device_details", lambda gpu: {"compute_capability": gpu}
    )
    assert devices.fast_precisions()[0] == precision
    assert devices.usable_precision("auto", "bfloat16") == (
        "bfloat16" if precision == "bfloat16" else "float32"
    )


def test_a_gpu_that_is_present_but_unused_is_explained(tmp_path, monkeypatch):
    (tmp_path / "0000:01:00.0").mkdir()
    (tmp_path / "0000:01:00.0/vendor").write_text("0x10de\n")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert "CUDA_VISIBLE_DEVICES" in devices.unused_gpu_reason(str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: False)
    assert "no CUDA support" in devices.unused_gpu_reason(str(tmp_path))


@pytest.mark.parametrize(
    "config",
    [
        "{not json",
        json.dumps(
            {"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"type": "worker", "index": 1}}
        ),
        json.dumps(
            {
                "cluster": {"worker": ["127.0.0.1:1"], "ps": ["127.0.0.1:2"]},
                "task": {"type": "ps", "index": 0},
            }
        ),
    ],
)
def test_a_wrong_tf_config_is_explained(monkeypatch, config):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(UsageError, match="TF_CONFIG"):
        devices.connect(TrainOptions(output_dir="x"), support.Listener())
