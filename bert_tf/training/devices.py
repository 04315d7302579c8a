"""Chooses the tf.distribute strategy and the precision for the hardware at hand."""

import contextlib
import dataclasses
import functools
import glob
import json
import os
import re
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from bert_tf.errors import UsageError
from bert_tf.hardware import NEW_GPU_REMEDY
from bert_tf.options.train import TrainOptions
from bert_tf.progress import Progress
from bert_tf.signals import handling_signals
from bert_tf.startup import native_logs_muted

_NVIDIA_VENDOR = "0x10de"


@dataclasses.dataclass(frozen=True)
class Devices:
    strategy: tf.distribute.Strategy
    kind: str  # CPU, GPU or TPU
    precision: str
    use_xla: bool
    workers: int = 1
    is_chief: bool = True
    has_xla: bool = True  # TensorFlow's TPU wheels have none for the CPU.

    @property
    def replicas(self) -> int:
        return self.strategy.num_replicas_in_sync

    def describe(self) -> str:
        workers = f" on {self.workers} workers" if self.workers > 1 else ""
        return (
            f"{self.replicas} × {self.kind}{workers} ({type(self.strategy).__name__}), "
            f"{self.precision}{', XLA' if self.use_xla else ''}"
        )

    def distributed(
        self, batches: Callable[[tf.distribute.InputContext], tf.data.Dataset]
    ) -> tf.data.Dataset | tf.distribute.DistributedDataset:
        if self.kind == "CPU" and self.replicas == self.workers == 1:
            # The strategy would add an iterator of its own, which cannot be `untuned`.
            return batches(tf.distribute.InputContext())
        return self.strategy.distribute_datasets_from_function(batches)

    def from_each_worker(self, number: int) -> list[int]:
        """Every worker's number, once for each of its replicas. All workers must call this."""
        if self.workers == 1:
            return [number]
        own = self.strategy.experimental_distribute_values_from_function(
            lambda _: tf.constant([number], tf.int64)
        )
        return self._gather(own).numpy().tolist()

    @functools.cached_property
    def _gather(self) -> Callable[..., tf.Tensor]:
        """Called eagerly, `gather` would trace a new function each time."""
        return tf.function(functools.partial(self.strategy.gather, axis=0), autograph=False)

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """For use on a replica. TPUStrategy compiles all of a replica's work by itself."""
        if not self.use_xla or self.kind == "TPU":
            return function
        return tf.function(function, jit_compile=True, autograph=False)

    @contextlib.contextmanager
    def failures_explained(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.ResourceExhaustedError as error:
            raise UsageError(
                f"The {self.kind} ran out of memory. Raise --gradient_accumulation_steps, which "
                "does not change the result, and run again. Or lower --eval_batch_size, "
                "--train_batch_size or the records' --max_seq_length."
            ) from error
        except tf.errors.OpError as error:
            lost = (tf.errors.UNAVAILABLE, tf.errors.DEADLINE_EXCEEDED, tf.errors.ABORTED)
            if self.workers == 1 or not (error.error_code in lost or "ollective" in error.message):
                raise
            raise UsageError(
                "Lost contact with another worker. Start the same command again on all workers, "
                "and the run resumes from its last checkpoint."
            ) from error


def connect(options: TrainOptions, progress: Progress) -> Devices:
    """Call before any other TensorFlow work: a cluster cannot be joined afterwards."""
    workers, is_chief = (1, True) if options.use_tpu else _cluster_role()
    precisions: tuple[str, ...]
    has_xla = True
    if options.use_tpu:
        name = options.tpu_name or options.master
        strategy = _tpu_strategy(name, options.tpu_zone, options.gcp_project)
        kind, precisions = "TPU", ("bfloat16", "float32")
        if options.precision == "float16":
            raise UsageError("TPUs have no float16. Use --precision bfloat16 or float32.")
    else:
        if options.tpu_name and options.do_train is None:
            raise UsageError(
                "--tpu_name has no effect without --use_tpu. Add it, or drop the name."
            )
        kind = "GPU" if tf.config.get_visible_devices("GPU") else "CPU"
        precisions = fast_precisions()
        warn_of_new_gpu(progress)
        if workers > 1:
            progress.note(f"Waiting for all {workers} workers in TF_CONFIG")
        with native_logs_muted():
            nccl = kind == "GPU" and options.use_nccl
            strategy = _cluster_strategy(nccl) if workers > 1 else _local_strategy(kind)
            has_xla = options.use_xla is not False and can_compile()
        if options.use_xla and not has_xla:
            raise UsageError(f"This TensorFlow has no XLA for the {kind}. Leave out --use_xla.")
    precision = precisions[0] if options.precision == "auto" else options.precision
    use_xla = has_xla and (kind != "CPU" or bool(options.use_xla))
    devices = Devices(strategy, kind, precision, use_xla, workers, is_chief, has_xla)
    progress.note(f"Devices: {devices.describe()}")
    if precision not in precisions:
        progress.warn(f"This {kind} has no {precision} instructions: --precision auto is faster.")
    if kind == "CPU" and (reason := unused_gpu_reason()):
        progress.warn(f"This host has an NVIDIA GPU that is not being used: {reason}.")
    return devices


def can_compile() -> bool:
    """With XLA, which announces its first compilation: let that be this one."""
    try:
        tf.function(tf.negative, jit_compile=True, autograph=False)(tf.constant(1.0))
    except tf.errors.NotFoundError:
        return False
    return True


def warn_of_new_gpu(progress: Progress) -> None:
    """Such a card must compile the wheel's kernels itself, and that fails (tensorflow#99592)."""
    built = tf.sysconfig.get_build_info().get("cuda_compute_capabilities", ())
    newest = max((int(re.sub(r"\D", "", name)) // 10 for name in built), default=0)
    major, minor = max(_capabilities(), default=(0, 0))
    if major >= 10 > newest:
        progress.warn(
            f"This GPU has compute capability {major}.{minor}, for which this TensorFlow lists no "
            f"kernels, so it is likely to fail. {NEW_GPU_REMEDY}"
        )


@contextlib.contextmanager
def inference_failures_explained() -> Iterator[None]:
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        raise UsageError(
            "The device ran out of memory. With a run, --precision float16 takes less. Or end "
            "what else is using the GPU, or set CUDA_VISIBLE_DEVICES=-1 to use the CPU."
        ) from error


def _capabilities() -> list[tuple[int, int]]:
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [detail.get("compute_capability", (0, 0)) for detail in details]


def fast_precisions() -> tuple[str, ...]:
    """The precisions that the default device has instructions for, the preferred one first."""
    if capability := min(_capabilities(), default=None):
        if capability >= (8, 0):
            return ("bfloat16", "float16", "float32")
        return ("float16", "float32") if capability >= (7, 0) else ("float32",)
    cpu_info = Path("/proc/cpuinfo")
    has_instructions = cpu_info.exists() and "avx512_bf16" in cpu_info.read_text()
    # Only oneDNN's kernels use the instructions.
    has_kernels = os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1").lower() not in ("0", "false")
    return ("bfloat16", "float32") if has_instructions and has_kernels else ("float32",)


def usable_precision(asked: str, trained_in: str) -> str:
    if asked != "auto":
        return asked
    return trained_in if trained_in in fast_precisions() else "float32"


def unused_gpu_reason(pci_devices: str = "/sys/bus/pci/devices") -> str | None:
    """Why TensorFlow sees no GPU on a host that has an NVIDIA one; None if it has none."""
    vendors = glob.glob(os.path.join(pci_devices, "*", "vendor"))
    on_the_bus = any(Path(path).read_text().strip() == _NVIDIA_VENDOR for path in vendors)
    has_driver = os.path.exists("/dev/nvidiactl") or os.path.exists("/usr/lib/wsl/lib/libcuda.so")
    if not (on_the_bus or has_driver):
        return None
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides it"
    if not tf.test.is_built_with_cuda():
        return "this build of TensorFlow has no CUDA support. Install 'tensorflow[and-cuda]'"
    if not has_driver:
        return "no NVIDIA driver is loaded, or the container was started without --gpus"
    return (
        "TensorFlow could not start CUDA. Install 'tensorflow[and-cuda]', or set "
        "TF_CPP_MIN_LOG_LEVEL=0 to see its reason"
    )


def _cluster_role() -> tuple[int, bool]:
    """The number of workers, and whether this process is the chief."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not (cluster := config.get("cluster")):
            return 1, True
        role, index = config["task"]["type"], int(config["task"]["index"])
        cluster[role][index]  # Raises if this task is not in the cluster.
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(
            'TF_CONFIG should look like {"cluster": {"worker": ["host1:2222", "host2:2222"]}, '
            f'"task": {{"type": "worker", "index": 0}}}}. Reading it failed: {error!r}'
        ) from error
    if others := set(cluster) - {"chief", "worker"}:
        raise UsageError(f"TF_CONFIG has the role {min(others)}. Use only chief and worker.")
    chief = "chief" if "chief" in cluster else "worker"
    return sum(map(len, cluster.values())), (role, index) == (chief, 0)


# Cached, because two strategies that use collective ops clash in one process.
@functools.cache
def _local_strategy(kind: str) -> tf.distribute.Strategy:
    names = [device.name for device in tf.config.list_logical_devices(kind)]
    if len(names) == 1:
        return tf.distribute.OneDeviceStrategy(names[0])
    return tf.distribute.MirroredStrategy(names)


@functools.cache
def _cluster_strategy(nccl: bool) -> tf.distribute.Strategy:
    ways = tf.distribute.experimental.CommunicationImplementation
    # Unless NCCL is asked for by name, gradients go through the hosts, over gRPC.
    way = tf.distribute.experimental.CommunicationOptions(
        implementation=ways.NCCL if nccl else ways.AUTO
    )
    try:
        # It waits for the others in C++, where Python's signal handlers never get to run.
        with handling_signals(signal.SIG_DFL):
            # No timeout: that costs a thread for each collective, and heartbeats find the dead.
            return tf.distribute.MultiWorkerMirroredStrategy(communication_options=way)
    except (tf.errors.OpError, RuntimeError, ValueError) as error:
        raise UsageError(
            f"Could not join the cluster: {_first_line(error)}. Check that "
            "each worker has its own index in TF_CONFIG, and that its port is free."
        ) from error


@functools.cache
def _tpu_strategy(
    name: str | None, zone: str | None, project: str | None
) -> tf.distribute.Strategy:
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(
            tpu=name or os.environ.get("TPU_NAME") or "local", zone=zone, project=project
        )
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
        return tf.distribute.TPUStrategy(resolver)
    except (ValueError, RuntimeError, OSError, ImportError, tf.errors.OpError) as error:
        raise UsageError(
            f"Could not start the TPU: {_first_line(error)} Check --tpu_name, "
            "--tpu_zone and --gcp_project, and the install. `bert-tf check --use_tpu` looks at it."
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
