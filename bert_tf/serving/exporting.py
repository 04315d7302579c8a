"""Writes an export out of sight, checks it against the run, and only then gives it a number."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bert_tf import storage
from bert_tf.data.dataset import is_dataset
from bert_tf.data.test_set import TestSet, load_test_set
from bert_tf.errors import UsageError, needing_extra
from bert_tf.options.analysis import TestSetOptions
from bert_tf.options.using import ExportOptions
from bert_tf.pretrained.model_garden import write_model_garden
from bert_tf.pretrained.safetensors_file import read_safetensors
from bert_tf.pretrained.sources import CONFIG_FILE
from bert_tf.progress import Progress
from bert_tf.serving import export_folder
from bert_tf.serving.batching import CPU_BATCH_TOKENS
from bert_tf.serving.loading import load_predictor, open_run, run_predictor
from bert_tf.serving.predictor import Predictor
from bert_tf.serving.saved_model import write_saved_model
from bert_tf.training.judging import macro_f1
from bert_tf.training.run import Run, is_run

FLOAT32_TOLERANCE = 1e-4
INT8_MOST_F1_LOST = 0.01

# Not the user's texts: the warm-up requests ship with the model.
SAMPLE_TEXTS = (
    "味道不错，送得也快。",
    "等了两个小时，到手已经凉了😡",
    "会议改到下周三上午九点",
    "WiFi 很差……“五星级”就这？",
    "<b>还行</b>&amp;价格偏高 http://example.com/a",
    "The room was clean, but the café wasn't.",
    "好",
    "前半本读得津津有味，后半本却拖沓得让人想合上。" * 30,
)


@dataclasses.dataclass(frozen=True)
class Export:
    folder: str  # The numbered one.
    format: str
    text_names: tuple[str, ...]  # What it takes as raw text; empty if it takes ids only.
    checks: dict[str, float]

    def __fspath__(self) -> str:
        return self.folder


def export_run(options: ExportOptions, progress: Progress) -> Export:
    run = open_run(options.model, progress)
    run.weights_path()
    _check_destination(options)
    dev = _dev_rows(run, options, progress) if options.quantize else None
    samples = [SAMPLE_TEXTS, SAMPLE_TEXTS[::-1]][: len(run.task.text_names)]
    facts: dict[str, Any] = {"format": options.format, "precision": options.quantize or "float32"}
    checks: dict[str, float] = {}
    # On the CPU, since a GPU's float32 products are rounded, and its kernels must not leak in.
    with storage.staging(options.export_dir) as stage, tf.device("CPU"):
        if options.format == "saved_model":
            write_saved_model(run, stage, samples)
        elif options.format == "onnx":
            with needing_extra("onnx"):
                from bert_tf.serving.onnx_model import write_onnx
            write_onnx(run, stage, int8=dev is not None)
        else:
            _write_encoder(run, stage)
        export_folder.write_description(stage, run, facts)
        if options.format != "model_garden":
            written = load_predictor(stage, "auto", progress)
            checks = (
                _check_int8(written, run, dev, progress) if dev else _check(written, run, samples)
            )
            export_folder.write_description(stage, run, facts | {"checks": checks})
        folder = _publish(stage, options.export_dir)
    takes_text = options.format == "saved_model" and run.task.text.tokenizes_in_graph
    return Export(folder, options.format, run.task.text_names if takes_text else (), checks)


def _check_destination(options: ExportOptions) -> None:
    folder = options.export_dir
    if export_folder.is_export(folder) or is_run(folder) or is_dataset(folder):
        raise UsageError(
            f"{folder} is itself an export, a run or records. --export_dir is the folder that "
            "holds the numbered versions."
        )
    if newest := export_folder.find_export(folder):
        earlier = export_folder.read_description(newest)[1]["format"]
        if earlier != options.format:
            raise UsageError(
                f"{folder} holds {earlier} exports, and a server that watches it could not load "
                f"a version in {options.format}. Choose another --export_dir."
            )


def _dev_rows(run: Run, options: ExportOptions, progress: Progress) -> TestSet:
    if options.dev_file is not None:
        return load_test_set(run.task, run.record, TestSetOptions(file=options.dev_file), progress)
    try:
        return load_test_set(run.task, run.record, TestSetOptions(split="dev"), progress)
    except UsageError as error:
        raise UsageError(
            "An int8 export is checked on dev data, and the run's dev split is not to be found. "
            "Give labelled rows with --dev_file."
        ) from error


def _write_encoder(run: Run, folder: str) -> None:
    if run.config.position_offset:
        raise UsageError("Model Garden's BertEncoder cannot count positions as RoBERTa does.")
    tensors = read_safetensors(run.weights_path())
    write_model_garden(tensors, run.config, storage.join(folder, "bert_model.ckpt"))
    for name in (CONFIG_FILE, run.task.text.vocabulary.file_name):
        storage.write_bytes(storage.join(folder, name), storage.read_bytes(run.path(name)))


def _check(written: Predictor, run: Run, samples: Sequence[Sequence[str]]) -> dict[str, float]:
    expected = run_predictor(run, "float32").probabilities(*samples)
    difference = float(np.abs(written.probabilities(*samples) - expected).max())
    if not difference <= FLOAT32_TOLERANCE:
        raise UsageError(
            f"The export's probabilities differ from the run's by {difference:.2g}, where "
            f"{FLOAT32_TOLERANCE:g} is allowed. Nothing was published."
        )
    return {"largest_difference": difference}


def _check_int8(written: Predictor, run: Run, dev: TestSet, progress: Progress) -> dict[str, float]:
    # This runs on the CPU, which may lack the precision that a GPU beside it has.
    precision = "float32" if tf.config.get_visible_devices("GPU") else "auto"
    reference = dataclasses.replace(run_predictor(run, precision), batch_tokens=CPU_BATCH_TOKENS)
    with progress.bar("Checking on dev", 2 * len(dev.rows), "rows") as advance:
        before, after = (
            model.probabilities(*dev.segments, advance=advance) for model in (reference, written)
        )
    old, new = (macro_f1(dev.label_ids, x.argmax(axis=1)) for x in (before, after))
    if old - new > INT8_MOST_F1_LOST or np.isnan(after).any():
        raise UsageError(
            f"int8 lowers macro-F1 on {dev.name} ({len(dev.rows):,} rows) from {old:.4f} to "
            f"{new:.4f}, which is over a point. Nothing was published. Export without --quantize."
        )
    return {
        "dev_macro_f1_run": old,
        "dev_macro_f1": new,
        "largest_difference": float(np.abs(after - before).max()),
    }


def _publish(stage: str, export_dir: str) -> str:
    while True:
        version = max(export_folder.versions(export_dir), default=0) + 1
        folder = storage.join(export_dir, str(version))
        try:
            storage.move_folder(stage, folder)
            return folder
        except UsageError:
            if not storage.is_local(folder):  # There the move is not one step.
                storage.remove(folder)
                raise
            if not export_folder.is_export(folder):  # Else another export just took the number.
                raise
