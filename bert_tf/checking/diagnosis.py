"""Runs the trial in a child process, so that a crash or a hang is reported, and names the cause."""

import dataclasses
import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping

from bert_tf import __version__
from bert_tf.artifacts import storage
from bert_tf.artifacts.packages import installed_versions
from bert_tf.checking.trial import MARK
from bert_tf.hardware import NEW_GPU_REMEDY, usable_cores
from bert_tf.options.check import DEVICE_OPTIONS, CheckOptions
from bert_tf.progress import Progress

TRIAL = ("-m", "bert_tf.checking.trial")

_PACKAGES = (
    *("tensorflow", "tensorflow-tpu", "libtpu", "tensorflow-text", "tf-models-official", "keras"),
    *("numpy", "pyarrow", "protobuf", "setuptools", "nvidia-cudnn-cu12", "nvidia-nccl-cu12"),
)
_LOG_LINES = 25
_TPU_INSTALL = "Install as docs/hardware.md says, under A TPU VM."
# The first that is found in the child's log, or in how it ended.
_CAUSES = {
    r"CUDA_ERROR_(INVALID_PTX|INVALID_HANDLE|NO_BINARY)": (
        f"The GPU is too new for this TensorFlow. {NEW_GPU_REMEDY}"
    ),
    r"undefined symbol: TF_|PJRT API version|PJRT_Api not found": (
        f"The TPU's runtime, libtpu, does not fit this TensorFlow. {_TPU_INSTALL}"
    ),
    r"TPU.* (already in use|in use by)|libtpu_lockfile": "Another process holds the TPU. End it.",
    r"undefined symbol|cannot open shared object": (
        "Packages were built for different versions. Install into a new virtual environment."
    ),
    r"libdevice|ptxas": (
        "XLA cannot find CUDA's compiler. Install 'tensorflow[and-cuda]', or train with "
        "--use_xla=false."
    ),
    r"CUDNN_STATUS|DNN library init|Loaded runtime CuDNN": (
        "Another cuDNN is found first. Unset LD_LIBRARY_PATH, and install 'tensorflow[and-cuda]'."
    ),
    r"driver version is insufficient": "The NVIDIA driver is too old for CUDA 12. Update it.",
    r"OUT_OF_MEMORY": "The GPU's memory is taken. See what holds it with nvidia-smi.",
    r"mutex lock failed": "pyarrow 21 aborts beside TensorFlow on macOS. Upgrade pyarrow.",
    r"pkg_resources": "setuptools is too new for TensorBoard. Run: pip install 'setuptools<81'",
    r"ended by SIGILL": "The processor, or its emulator, lacks AVX. Use a newer machine.",
    r"ended by SIGKILL": "The system ended it, most likely for lack of memory. Allow 4 GB.",
    r"did not end": "It hangs, as on a TPU or bucket that is out of reach. Or raise --timeout.",
}


@dataclasses.dataclass(frozen=True)
class Checked:
    passed: bool
    report: str  # Fit to paste into a bug report.


def check_machine(options: CheckOptions, progress: Progress) -> Checked:
    versions = installed_versions(_PACKAGES)
    lines = [
        f"bert-tf {__version__}, Python {platform.python_version()}, {platform.platform()}, "
        f"{usable_cores()} cores",
        ", ".join(f"{name} {version}" for name, version in versions.items()),
        "",
        *(f"Warning: {problem}" for problem in install_problems(versions, options.use_tpu)),
    ]
    progress.note("Training a tiny model. This takes about a minute.")
    output, log, failure = _run_trial(options)
    step, error = "Start Python", None
    for line in output.splitlines():
        event = json.loads(line.removeprefix(MARK)) if line.startswith(MARK) else {}
        step, error = event.get("step", step), event.get("error", error)
        lines += [f"Warning: {event['warning']}"] if "warning" in event else []
        lines += [f"ok      {step}: {event['result']}"] if "result" in event else []
    if failure:
        tail = log.splitlines()[-_LOG_LINES:]
        causes = (x for pattern, x in _CAUSES.items() if re.search(pattern, f"{log}\n{failure}"))
        cause = next(causes, "" if error else "It is unknown. Please report all of this output.")
        lines += [f"FAILED  {step}: {error or failure}", *[f"Likely cause: {cause}"] * bool(cause)]
        lines += ["", "The end of its log:", *(f"  {line[:300]}" for line in tail)]
    else:
        lines += ["", "This machine works."]
    report, home = "\n".join(lines), os.path.expanduser("~").rstrip(os.sep)
    return Checked(not failure, report.replace(home + os.sep, f"~{os.sep}") if home else report)


def install_problems(versions: Mapping[str, str], use_tpu: bool) -> Iterator[str]:
    lines = {name: version.split(".")[:2] for name, version in versions.items()}
    own = lines.get("tensorflow-tpu") or lines.get("tensorflow")
    if {"tensorflow", "tensorflow-tpu"} <= versions.keys():
        yield f"tensorflow and tensorflow-tpu overwrite each other's files. {_TPU_INSTALL}"
    if own and lines.get("tensorflow-text", own) != own:
        yield f"tensorflow-text must be of TensorFlow's line, {'.'.join(own)}."
    if use_tpu and not {"tensorflow-tpu", "libtpu"} <= versions.keys():
        yield f"A TPU needs the packages tensorflow-tpu and libtpu. {_TPU_INSTALL}"
    elif use_tpu and own == ["2", "20"]:
        yield f"tensorflow-tpu 2.20 lacks functions that the TPU's plug-in calls. {_TPU_INSTALL}"


def _run_trial(options: CheckOptions) -> tuple[str, str, str | None]:
    """Its output, its log, and how it failed."""
    flags = json.dumps({name: getattr(options, name) for name in DEVICE_OPTIONS})
    # Without TF_CONFIG: this is about one machine, and must not wait for others.
    environment = {k: x for k, x in os.environ.items() if k != "TF_CONFIG"}
    environment["TF_CPP_MIN_LOG_LEVEL"] = "0"
    with tempfile.TemporaryDirectory() as temporary:
        folder = storage.join(options.work_dir or temporary, f"check_{uuid.uuid4().hex[:8]}")
        pipe, command = subprocess.PIPE, [sys.executable, *TRIAL, folder, flags]
        child = subprocess.Popen(
            command, stdout=pipe, stderr=pipe, env=environment, text=True, errors="replace"
        )
        try:
            output, log = child.communicate(timeout=options.timeout)
            status = child.returncode
            how = f"exit status {status}" if status >= 0 else signal.Signals(-status).name
            return output, log, f"It ended by {how}." if status else None
        except subprocess.TimeoutExpired:
            child.kill()
            return *child.communicate(), f"It did not end in {options.timeout:g} seconds."
        finally:
            child.kill()
            child.wait()
            storage.remove(folder)
