import json
import runpy
import subprocess
import sys

import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from bert_tf import api
from bert_tf.data.examples import Examples
from bert_tf.errors import Stopped, UsageError
from bert_tf.exporting.tensorflow_backends import packed_backend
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


@pytest.mark.parametrize(
    ("capability", "built", "warns"),
    [((12, 0), "compute_90", True), ((9, 0), "sm_80", False), ((12, 0), "sm_120", False)],
)
def test_a_gpu_that_is_newer_than_the_build_is_named(monkeypatch, capability, built, warns):
    monkeypatch.setattr(devices, "_capabilities", lambda: [capability])
    monkeypatch.setattr(
        tf.sysconfig, "get_build_info", lambda: {"cuda_compute_capabilities": ["sm_60", built]}
    )
    devices.warn_of_new_gpu(heard := support.Listener())
    assert ["capability 12.0" in x and "CUDA 12.8" in x for x in heard.warnings] == [True] * warns


@pytest.mark.parametrize(
    ("gpus", "flags", "way"),
    [(["gpu"], {}, "NCCL"), (["gpu"], {"use_nccl": False}, "AUTO"), ([], {}, "AUTO")],
)
def test_gpu_workers_ask_for_nccl(monkeypatch, gpus, flags, way):
    asked = []

    def strategy(communication_options):
        asked.append(communication_options.implementation.name)
        return tf.distribute.OneDeviceStrategy("CPU")

    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", strategy)
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: gpus)
    monkeypatch.setattr(devices, "_capabilities", lambda: [(8, 0)] * len(gpus))
    monkeypatch.setattr(devices, "_cluster_role", lambda: (2, True))
    monkeypatch.setattr(devices, "_cluster_strategy", devices._cluster_strategy.__wrapped__)
    devices.connect(TrainOptions(output_dir="x", **flags), support.Listener())
    assert asked == [way]


def test_a_build_without_xla_trains_without_it(monkeypatch):
    def no_kernel(*_):
        raise tf.errors.NotFoundError(None, None, "could not find registered compiler")

    monkeypatch.setattr(tf, "function", lambda *_, **__: no_kernel)
    found = devices.connect(TrainOptions(output_dir="x"), support.Listener())
    assert not found.has_xla and not found.use_xla
    with pytest.raises(UsageError, match="no XLA for the CPU"):
        devices.connect(TrainOptions(output_dir="x", use_xla=True), support.Listener())


def test_training_without_orbit_names_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "orbit", None)
    for module in ("step", "evaluator"):
        with pytest.raises(UsageError, match="pip install --no-deps tf-models-official"):
            runpy.run_path(support.ROOT / f"bert_tf/training/{module}.py")


def test_running_out_of_memory_names_the_flag_that_helps():
    def exhausted(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    gpu = devices.Devices(tf.distribute.OneDeviceStrategy("CPU"), "GPU", "float16", True)
    with pytest.raises(UsageError, match="--gradient_accumulation_steps"), gpu.failures_explained():
        exhausted()
    examples = Examples.from_sequences(support.sequences([4]))
    with pytest.raises(UsageError, match="--precision float16"):
        packed_backend("run", exhausted, 2).run(examples)


def test_an_export_tokenizes_and_packs_on_the_cpu_and_leaves_the_model_free(tiny_export):
    stored = SavedModel.FromString((tiny_export / "1/saved_model.pb").read_bytes())
    functions = stored.meta_graphs[0].graph_def.library.function
    names = ("__inference_from_text", "__inference_answer")
    nodes = [node for x in functions if x.signature.name.startswith(names) for node in x.node_def]
    placed = {op: {x.device for x in nodes if x.op == op} for op in {x.op for x in nodes}}
    assert placed["FastWordpieceTokenizeWithOffsets"] == {"/device:CPU:0"}
    assert placed.get("StatelessWhile", placed.get("While")) == {"/device:CPU:0"}
    assert placed["MatMul"] == {""}


@pytest.mark.skipif(not tf.__version__.startswith("2.19"), reason="it is for make test-tpu")
def test_the_usual_install_and_the_tpu_wheel_open_what_the_other_stored(
    tiny_records, tiny_export, tiny_predictor, tmp_path
):
    flags = support.QUICK | {"num_train_epochs": 2}
    with pytest.raises(Stopped):
        api.train(tiny_records, tmp_path, **flags, progress=support.Signaller(1))
    code = (
        "import tensorflow as tf; from bert_tf import api; assert tf.__version__ > '2.20'\n"
        f"run = api.train({str(tiny_records)!r}, {str(tmp_path)!r}, **{flags})\n"
        "assert [entry.step for entry in run.metadata.history] == [15, 30]\n"
        f"api.export({tiny_predictor.folder!r}, {str(newer := tmp_path / 'export')!r})\n"
        f"for model in {(str(tiny_export), tiny_predictor.folder)}:\n"
        "    print(api.load(model).probabilities('今天的菜好棒')[0, 0])"
    )
    usual = [support.ROOT / ".venv/bin/python", "-c", code]
    found = subprocess.run(usual, stdout=subprocess.PIPE, check=True).stdout.split()
    expected = tiny_predictor.probabilities("今天的菜好棒")[0, 0]
    assert list(map(float, found)) == pytest.approx([expected] * 2, abs=1e-5)
    # TF Serving's runtime is also older than the one that exports.
    assert api.load(newer).probabilities("今天的菜好棒")[0, 0] == pytest.approx(expected, abs=1e-5)
