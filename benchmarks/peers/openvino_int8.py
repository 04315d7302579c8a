"""OpenVINO with static int8 from NNCF: the fastest CPU runtime that we know of.

Runs in the peers' environment.
"""

import sys
from typing import Any

# Both packages report even their import. Without this module, they use their own stubs.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

from benchmarks.peers.torch_bert import classifier, sorted_batches, tokenizer  # noqa: E402
from benchmarks.timing import PASSES, THREADS, Timing, read_table, run_job, timed  # noqa: E402

_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_BATCH_SIZES = (2, 4, 8, 16, 32, 64)
# What int8 leaves over. The runtime keeps float32 where the processor has no bfloat16.
_PRECISIONS = ("f32", "bf16")


def build(folder: str, table: str) -> None:
    import nncf
    import torch

    example = dict(tokenizer()(["很好吃", "太慢了啊"], padding=True, return_tensors="pt"))
    shapes = dict.fromkeys(example, (torch.export.Dim.DYNAMIC,) * 2)
    program = torch.export.export(classifier("sdpa").eval(), (), example, dynamic_shapes=shapes)
    model = openvino.convert_model(program)
    samples = nncf.Dataset(_batches(table, 1)[::4])
    quantized = nncf.quantize(model, samples, model_type=nncf.ModelType.TRANSFORMER)
    openvino.save_model(quantized, f"{folder}/int8.xml")


def _batches(table: str, size: int) -> list[dict[str, Any]]:
    return [{name: batch[name] for name in _INPUTS} for batch in sorted_batches(table, size, "np")]


def _compiled(folder: str, streams: int, precision: str) -> Any:
    settings = {
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": THREADS,
        "ENABLE_HYPER_THREADING": True,
        "INFERENCE_PRECISION_HINT": precision,
    }
    return openvino.compile_model(f"{folder}/int8.xml", "CPU", settings)


def predict(
    folder: str, table: str, size: str | int, precision: str, passes: int = PASSES
) -> Timing:
    """From ids, sorted by length, with a stream for each core."""
    queue, batches = (
        openvino.AsyncInferQueue(_compiled(folder, THREADS, precision)),
        _batches(table, int(size)),
    )

    def run_all(_: object) -> None:
        for batch in batches:
            queue.start_async(batch)
        queue.wait_all()

    return timed(run_all, [None], len(read_table(table)[0]), passes=passes)


def predict_singly(folder: str, table: str, precision: str) -> Timing:
    """From ids, with all cores on each text."""
    request, batches = _compiled(folder, 1, precision).create_infer_request(), _batches(table, 1)
    return timed(request.infer, batches, len(batches), warm_ups=1)


def best_settings(folder: str, table: str) -> tuple[int, str]:
    """The batch size and the precision."""
    precision = max(_PRECISIONS, key=lambda x: predict(folder, table, 4, x, 1)["rates"])
    size = max(_BATCH_SIZES, key=lambda x: predict(folder, table, x, precision, 1)["rates"])
    return size, precision


if __name__ == "__main__":
    run_job(build, best_settings, predict, predict_singly)
