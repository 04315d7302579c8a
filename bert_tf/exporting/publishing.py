"""Writes an export out of sight, checks it against the run, and only then gives it a number."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from bert_tf.artifacts import storage, writing
from bert_tf.artifacts.folders import EXPORT, EXTRAS_FOLDER, RECORDS, RUN, find_export, versions
from bert_tf.artifacts.metadata import ExportMetadata
from bert_tf.artifacts.stored_model import describe_export, find_model, remember_records
from bert_tf.artifacts.target import Target
from bert_tf.data.examples import Examples
from bert_tf.data.reference import Reference
from bert_tf.data.test_set import TestSet, load_test_set
from bert_tf.data.texts import segments
from bert_tf.errors import UsageError, needing_extra
from bert_tf.exporting.hugging_face import write_hugging_face
from bert_tf.exporting.saved_model import write_saved_model
from bert_tf.exporting.tensorflow_backends import keras_backend
from bert_tf.inference.loading import load_predictor
from bert_tf.inference.predictor import Predictor
from bert_tf.options.evaluate import TestSetOptions
from bert_tf.options.export import ExportOptions
from bert_tf.pretrained.model_garden import write_model_garden
from bert_tf.pretrained.safetensors_file import read_safetensors
from bert_tf.pretrained.sources import CONFIG_FILE
from bert_tf.progress import Progress
from bert_tf.text.library_engine import LibraryEncoder
from bert_tf.text.tokenizer_json import agreement, tokenizer_json
from bert_tf.text.vocabulary import TOKENIZER_FILE
from bert_tf.training.run import Run, open_run

if TYPE_CHECKING:
    from bert_tf.exporting.int8_export import Int8Model

FLOAT32_TOLERANCE = 1e-4
_WITH_TOKENIZER = ("onnx", "huggingface")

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
    checks: dict[str, float]
    # What it takes as raw text; empty if it takes ids only.
    text_names: tuple[str, ...] = dataclasses.field(repr=False)
    compared_on: str = dataclasses.field(repr=False)  # The texts behind `tokenizer_agreement`.

    def __fspath__(self) -> str:
        return self.folder


def export_run(options: ExportOptions, progress: Progress) -> Export:
    run = open_run(options.model, progress)
    run.weights_path()
    dev = _dev_rows(run, options, progress) if options.format in _WITH_TOKENIZER else None
    samples = [SAMPLE_TEXTS, SAMPLE_TEXTS[::-1]][: len(run.task.text_names)]
    checks: dict[str, float] = {}
    reference = Reference.read(run)
    # On the CPU, since a GPU's float32 products are rounded, and its kernels must not leak in.
    with writing.staging(options.export_dir, wait=True) as stage, tf.device("CPU"):
        _check_destination(options)
        if options.format == "saved_model":
            write_saved_model(run, stage, samples)
        elif options.format == "onnx":
            int8 = _write_onnx(run, stage, dev if options.quantize else None, samples, progress)
            if int8 and dev:
                run, checks = run.with_target(int8.target), int8.checks
                labels = run.task.target.encode(dev.rows)
                reference = reference and reference.with_dev(labels, int8.dev_answers)
        elif options.format == "huggingface":
            write_hugging_face(run, stage)
        else:
            _write_encoder(run, stage)
        if options.format in _WITH_TOKENIZER:
            texts = [part.tolist() for part in segments(dev.rows)] if dev else samples
            checks["tokenizer_agreement"] = _write_tokenizer(run, stage, texts)
        metadata = ExportMetadata(
            format=options.format,
            precision=options.quantize or "float32",
            sha256=_hashes_of_model(stage),
            records_key=remember_records(run.metadata.data_dir),
        )
        describe_export(stage, run, metadata)
        if options.format in ("saved_model", "onnx"):
            if reference:
                reference.write(storage.join(stage, EXTRAS_FOLDER))
            written = load_predictor(stage, "auto", progress)
            if not options.quantize:
                checks |= _check(written, run, samples)
        describe_export(stage, run, dataclasses.replace(metadata, checks=checks))
        folder = _publish(stage, options.export_dir)
    takes_text = options.format == "saved_model" and run.task.text.tokenizes_in_graph
    compared_on = f"{len(dev.rows):,} dev texts" if dev else "the sample texts, for want of dev"
    text_names = run.task.text_names if takes_text else ()
    return Export(folder, options.format, checks, text_names, compared_on)


def _check_destination(options: ExportOptions) -> None:
    folder = options.export_dir
    for kind in (EXPORT, RUN, RECORDS):
        if kind.is_at(folder):
            raise UsageError(
                f"{folder} is itself {kind.noun}. --export_dir is the folder that holds the "
                "numbered versions."
            )
    earlier = find_model(folder).export if find_export(folder) else None
    if earlier and earlier.format != options.format:
        raise UsageError(
            f"{folder} holds {earlier.format} exports, and a server that watches it could not "
            f"load a version in {options.format}. Choose another --export_dir."
        )


def _dev_rows(run: Run, options: ExportOptions, progress: Progress) -> TestSet | None:
    if options.dev_file is not None:
        return load_test_set([run], TestSetOptions(file=options.dev_file), progress)
    try:
        return load_test_set([run], TestSetOptions(split="dev"), progress)
    except UsageError as error:
        if not options.quantize:
            return None
        raise UsageError(
            "An int8 export is checked on dev data, and the run's dev split is not to be found. "
            "Give labelled rows with --dev_file."
        ) from error


def _write_onnx(
    run: Run, folder: str, dev: TestSet | None, samples: Sequence[Sequence[str]], progress: Progress
) -> "Int8Model | None":
    """In int8, if there are dev rows to check it on."""
    with needing_extra("onnx"):
        from bert_tf.exporting import int8_export, onnx_graph
        from bert_tf.inference.onnx_backend import MODEL_FILE

    def network_of(run: Run, scope: str = "") -> onnx_graph.Network:
        teacher = network_of(run.teacher, "teacher/") if run.teacher else None
        own = run.answering_tensors(), run.answering_config, run.metadata.options.head
        students = run.metadata.exits, run.ngram_table(), teacher
        return onnx_graph.Network(*own, run.task, *students, scope)

    network = network_of(run)
    if dev:
        examples = Examples.from_sequences(LibraryEncoder(run.task.text)(*samples))
        return int8_export.write_int8(run, network, folder, dev, examples, progress)
    onnx_graph.write_model(storage.join(folder, MODEL_FILE), network, onnx_graph.Arithmetic())
    return None


def _write_tokenizer(run: Run, folder: str, texts: Sequence[Sequence[str]]) -> float:
    """For callers in other languages. Returns the share of the texts for which it gives our ids."""
    content = tokenizer_json(run.task.text)
    writing.write_bytes(storage.join(folder, TOKENIZER_FILE), content)
    return agreement(content, run.task.text, *texts)


def _hashes_of_model(folder: str) -> dict[str, str]:
    """Not of the files beside it, which users may edit."""
    names = (path[len(folder) + 1 :] for path in storage.list_files(folder))
    own = (x for x in names if x.startswith(("model.", "saved_model.pb", "variables")))
    return {name: storage.sha256(storage.join(folder, name)) for name in own}


def _write_encoder(run: Run, folder: str) -> None:
    if run.config.position_offset:
        raise UsageError("Model Garden's BertEncoder cannot count positions as RoBERTa does.")
    tensors = read_safetensors(run.weights_path())
    write_model_garden(tensors, run.config, storage.join(folder, "bert_model.ckpt"))
    for name in (CONFIG_FILE, run.task.text.vocabulary.file_name):
        writing.write_bytes(storage.join(folder, name), storage.read_bytes(run.path(name)))


def _check(written: Predictor, run: Run, samples: Sequence[Sequence[str]]) -> dict[str, float]:
    expected = Predictor(run, keras_backend(run, "float32")).probabilities(*samples)
    found = [written.probabilities(*samples)]
    if written.backend.signatures is not None and run.task.text.tokenizes_in_graph:
        from_text = written.backend.signatures["serving_default"]
        texts = dict(zip(run.task.text_names, map(tf.constant, samples), strict=True))
        found.append(from_text(**texts)[run.task.target.output_name].numpy())  # By its tokenizer.
    answered = ~np.isnan(expected[:, 0])  # The user's --replacements may empty a sample.
    difference = _largest_difference(
        run.task.target, np.stack(found)[:, answered], expected[answered]
    )
    if not (answered.any() and difference <= FLOAT32_TOLERANCE):
        raise UsageError(
            f"The export's outputs differ from the run's by {difference:.2g}, where "
            f"{FLOAT32_TOLERANCE:g} is allowed. Nothing was published."
        )
    return {"largest_difference": difference}


def _largest_difference(target: Target, found: np.ndarray, expected: np.ndarray) -> float:
    """A number's is in deviations, so that it does not depend on the unit."""
    gaps = np.abs(found - expected)
    if not target.has_confidence:  # float32 holds a large number no closer than its spacing.
        gaps = (gaps - 2 * np.spacing(np.abs(expected))) / target.units
    return float(gaps.max(initial=0))


def _publish(stage: str, export_dir: str) -> str:
    folder = storage.join(export_dir, str(max(versions(export_dir), default=0) + 1))
    try:
        # TF Serving loads nothing without the first, and we load nothing without the second.
        storage.move_folder(stage, folder, last=("saved_model.pb", EXPORT.description))
    except BaseException:
        if not storage.is_local(folder):  # There the move is not one step.
            storage.remove(folder)
        raise
    return folder
