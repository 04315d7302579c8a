"""What of this machine the process can use."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

from bert_tf.errors import UsageError

CORES_VARIABLE = "BERT_TF_CORES"
NEW_GPU_REMEDY = (
    "Use a card of compute capability 9.0 or less, or a TensorFlow built for this one with "
    "CUDA 12.8 or later. CUDA_VISIBLE_DEVICES=-1 uses the CPU."
)

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """This process's, which in a container may be fewer than the host's."""
    if given := os.environ.get(CORES_VARIABLE):
        if not (given.isdecimal() and int(given)):
            raise UsageError(f"{CORES_VARIABLE} is {given}. Give a number of cores, from 1.")
        return int(given)
    has_affinity = hasattr(os, "sched_getaffinity")
    return min([len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1, *_quotas()])


def _quotas() -> Iterator[int]:
    """Of our control group and those above it. `docker --cpus` and Kubernetes set them."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        root, files = _GROUPS, ["cpu.max"]
        if controllers:  # Version 1 has a tree for each.
            if "cpu" not in controllers.split(","):
                continue
            root, files = _GROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        own = Path(name.lstrip("/"))
        for group in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # Absent, or "max".
                words = " ".join((root / group / file).read_text() for file in files).split()
                quota, period = map(int, words)
                if quota > 0:
                    yield math.ceil(quota / period)
