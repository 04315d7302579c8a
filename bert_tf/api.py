"""Every command as a Python function. Keyword arguments are the command's flags.

    from bert_tf import api

    records = api.prepare(frame, "tfrecords/reviews")
    run = api.train(records, "checkpoints/reviews")
    api.evaluate(model=run).metrics["macro_f1"]
    api.load(api.export(run, "exports/reviews")).predict(["很好吃", "太慢了"])

Mistakes raise `UsageError`. Nothing prints unless `progress=Terminal()` is passed.

The signatures are spelled out for editors, and a test holds them to the options' dataclasses.
Imports are inside the functions, so that nothing waits for TensorFlow unless it needs it.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from bert_tf.artifacts.folders import RECORDS
from bert_tf.cli.terminal import Terminal as Terminal
from bert_tf.cli.terminal import table_in_pages
from bert_tf.errors import UsageError, needing_extra
from bert_tf.options.audit import AuditOptions
from bert_tf.options.base import Options, Precision, Source, nearest_name
from bert_tf.options.baseline import BaselineOptions
from bert_tf.options.check import CheckOptions
from bert_tf.options.compare import CompareOptions
from bert_tf.options.distill import DistillOptions
from bert_tf.options.embed import EmbedOptions
from bert_tf.options.evaluate import EvaluateOptions
from bert_tf.options.explain import ExplainOptions
from bert_tf.options.export import ExportOptions
from bert_tf.options.monitor import MonitorOptions
from bert_tf.options.predict import ModelOptions, PredictOptions
from bert_tf.options.prepare import CorpusOptions, PrepareOptions
from bert_tf.options.pretrain import PretrainOptions
from bert_tf.options.serve import ServeOptions
from bert_tf.options.suggest import SuggestOptions
from bert_tf.options.train import TrainOptions
from bert_tf.options.tune import TuneOptions
from bert_tf.progress import Progress
from bert_tf.startup import start_tensorflow

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from bert_tf.analysis.comparison import Comparison
    from bert_tf.analysis.evaluation import Evaluation
    from bert_tf.analysis.explanation import Explanation
    from bert_tf.analysis.monitor import Monitoring
    from bert_tf.analysis.students import Distilled
    from bert_tf.baselines.scoring import Baselines
    from bert_tf.checking.diagnosis import Checked
    from bert_tf.data.audit import Audit
    from bert_tf.data.preparation import Corpus
    from bert_tf.exporting.publishing import Export
    from bert_tf.inference.bulk import Scored
    from bert_tf.inference.predictor import Predictor
    from bert_tf.training.run import Run
    from bert_tf.training.tasks.pretrain import Pretraining
    from bert_tf.tuning.search import Tuning

Path = str | os.PathLike[str]
QUIET = Progress()


def _checking_keywords[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def checked(*positional: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        names = list(inspect.signature(function).parameters)
        for name in keywords.keys() - set(names):
            hint = f" Did you mean {nearest}?" if (nearest := nearest_name(name, names)) else ""
            raise UsageError(f"api.{function.__name__} has no argument {name}.{hint}")
        return function(*positional, **keywords)

    return checked


def _options[Kind: Options](kind: type[Kind], arguments: Mapping[str, Any]) -> Kind:
    return kind(**{field.name: arguments[field.name] for field in dataclasses.fields(kind)})


@dataclasses.dataclass(frozen=True)
class Prepared:
    folder: str
    audit: Audit

    def __fspath__(self) -> str:
        return self.folder


@_checking_keywords
def prepare(
    file: Source,
    output_dir: Path,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    quoting: Literal["double", "escaped", "spark", "none"] | None = None,
    header: bool | None = None,
    text_column: str | int | None = None,
    text_b_column: str | int | None = None,
    context: bool = False,
    dev_file: Source = None,
    test_file: Source = None,
    dev_fraction: float | None = None,
    test_fraction: float | None = None,
    label_column: str | int | Sequence[str] | None = None,
    problem_type: Literal["auto", "single_label", "multi_label", "ordinal", "regression"] = "auto",
    label_separator: str | None = None,
    empty_means_no_tag: bool = False,
    group_column: str | int | None = None,
    labels: str | Sequence[str] | None = None,
    label_map: Path | Mapping[Any, Any] | None = None,
    clean: Literal["basic", "weibo", "strict", "none"] = "basic",
    max_seq_length: int = 128,
    truncation: Literal["head", "tail", "head_tail"] = "head",
    init_checkpoint: Path | None = None,
    vocab_file: Path | None = None,
    do_lower_case: bool | None = None,
    extend: Path | None = None,
    drop_overlap: bool = False,
    seed: int = 42,
    progress: Progress = QUIET,
) -> Prepared:
    """Turn labelled files or a DataFrame into records. The result also serves as their path."""
    options = _options(PrepareOptions, locals())
    inputs = [options.file, options.dev_file, options.test_file]
    with RECORDS.replacing(options.output_dir, inputs) as stage:
        corpus = _read_corpus(options, progress)
        from bert_tf.data.audit import audit_corpus
        from bert_tf.data.preparation import write_corpus

        found = audit_corpus(corpus)
        write_corpus(corpus, stage, options.seed, progress)
    return Prepared(options.output_dir, found)


@_checking_keywords
def audit(
    file: Source,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    quoting: Literal["double", "escaped", "spark", "none"] | None = None,
    header: bool | None = None,
    text_column: str | int | None = None,
    text_b_column: str | int | None = None,
    context: bool = False,
    dev_file: Source = None,
    test_file: Source = None,
    dev_fraction: float | None = None,
    test_fraction: float | None = None,
    label_column: str | int | Sequence[str] | None = None,
    problem_type: Literal["auto", "single_label", "multi_label", "ordinal", "regression"] = "auto",
    label_separator: str | None = None,
    empty_means_no_tag: bool = False,
    group_column: str | int | None = None,
    labels: str | Sequence[str] | None = None,
    label_map: Path | Mapping[Any, Any] | None = None,
    clean: Literal["basic", "weibo", "strict", "none"] = "basic",
    max_seq_length: int = 128,
    truncation: Literal["head", "tail", "head_tail"] = "head",
    init_checkpoint: Path | None = None,
    vocab_file: Path | None = None,
    do_lower_case: bool | None = None,
    extend: Path | None = None,
    drop_overlap: bool = False,
    seed: int = 42,
    find_label_errors: bool = False,
    output: Path | None = None,
    plain_csv: bool = False,
    progress: Progress = QUIET,
) -> Audit:
    """What `prepare` would find, without writing anything."""
    options = _options(AuditOptions, locals())
    corpus = _read_corpus(options, progress)
    from bert_tf.data.audit import audit_corpus

    found = audit_corpus(corpus)
    if not (options.find_label_errors or options.output):
        return found
    from bert_tf.baselines.label_errors import report_suspects

    return dataclasses.replace(found, suspects=report_suspects(corpus, options, progress))


@_checking_keywords
def pretrain(
    file: Source,
    output_dir: Path,
    *,
    warmup_proportion: float = 0.1,
    weight_decay: float = 0.01,
    seed: int = 42,
    save_checkpoints_steps: int = 1000,
    precision: Precision = "auto",
    gradient_accumulation_steps: int = 1,
    eval_batch_size: int = 64,
    use_xla: bool | None = None,
    iterations_per_loop: int | None = None,
    use_nccl: bool = True,
    use_tpu: bool = False,
    tpu_name: str | None = None,
    tpu_zone: str | None = None,
    gcp_project: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quoting: Literal["double", "escaped", "spark", "none"] | None = None,
    header: bool | None = None,
    text_column: str | int | None = None,
    text_b_column: str | int | None = None,
    context: bool = False,
    init_checkpoint: Path | None = None,
    data_dir: Path | None = None,
    clean: Literal["basic", "weibo", "strict", "none"] | None = None,
    max_seq_length: int | None = None,
    mask_rate: float = 0.15,
    train_batch_size: int = 32,
    learning_rate: float = 5e-05,
    num_train_epochs: float = 1.0,
    max_tokens: int | None = None,
    progress: Progress = QUIET,
) -> Pretraining:
    """Masked-LM training on your own texts, or resume. The result also serves as its path."""
    options = _options(PretrainOptions, locals() | {"file": _texts_as_frame(file)})
    start_tensorflow()
    from bert_tf.training.tasks.pretrain import pretrain_encoder

    return pretrain_encoder(options, progress)


@_checking_keywords
def train(
    data_dir: Path | None = None,
    output_dir: Path = "",
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    quoting: Literal["double", "escaped", "spark", "none"] | None = None,
    header: bool | None = None,
    text_column: str | int | None = None,
    text_b_column: str | int | None = None,
    context: bool = False,
    init_checkpoint: Path | None = None,
    unlabelled_file: Source = None,
    preset: Literal["default", "fast", "best", "plain", "few"] | None = None,
    head: Literal["dense", "bilstm", "bilstm_attention", "label_words", "exits"] | None = None,
    template: str | None = None,
    train_batch_size: int | None = None,
    learning_rate: float | None = None,
    bottom_rate_share: float | None = None,
    num_train_epochs: float | None = None,
    warmup_proportion: float = 0.1,
    weight_decay: float = 0.01,
    max_grad_norm: float = 1.0,
    dropout: float | None = None,
    adversarial_size: float | None = None,
    label_smoothing: float = 0.0,
    head_learning_rate: float | None = None,
    freeze_layers: int | None = None,
    balance: Literal["none", "weights", "sampling", "undersampling"] = "none",
    augment: float = 0.0,
    schedule: Literal["linear", "plateau"] = "linear",
    plateau_patience: int = 2,
    early_stopping_patience: int | None = None,
    seed: int = 42,
    eval_steps: int | None = None,
    save_checkpoints_steps: int = 1000,
    precision: Precision = "auto",
    gradient_accumulation_steps: int = 1,
    eval_batch_size: int = 64,
    use_xla: bool | None = None,
    iterations_per_loop: int | None = None,
    use_nccl: bool = True,
    use_tpu: bool = False,
    tpu_name: str | None = None,
    tpu_zone: str | None = None,
    gcp_project: str | None = None,
    task_name: str | None = None,
    vocab_file: Path | None = None,
    bert_config_file: Path | None = None,
    do_lower_case: bool | None = None,
    max_seq_length: int | None = None,
    labels: str | Sequence[str] | None = None,
    do_train: bool | None = None,
    do_eval: bool = False,
    do_predict: bool = False,
    predict_batch_size: int | None = None,
    master: str | None = None,
    num_tpu_cores: int | None = None,
    progress: Progress = QUIET,
) -> Run:
    """Fine-tune, or resume. The result also serves as the run's path."""
    options = _options(TrainOptions, locals())
    start_tensorflow()
    if options.only_trains and options.data_dir and RECORDS.is_at(options.data_dir):
        from bert_tf.training.tasks.classify import train_classifier

        return train_classifier(options, progress)
    from bert_tf.run_classifier.modes import run_classifier

    return run_classifier(options, progress)


@_checking_keywords
def suggest(
    file: Source,
    *,
    model: Path,
    precision: Precision = "auto",
    encoding: str | None = None,
    delimiter: str | None = None,
    quoting: Literal["double", "escaped", "spark", "none"] | None = None,
    header: bool | None = None,
    text_column: str | int | None = None,
    text_b_column: str | int | None = None,
    context: bool = False,
    count: int = 50,
    output: Path | None = None,
    plain_csv: bool = False,
    data_dir: Path | None = None,
    pool_size: int = 20000,
    seed: int = 42,
    progress: Progress = QUIET,
) -> pd.DataFrame:
    """The rows most worth labelling next, with the model's guess and an empty label column."""
    options = _options(SuggestOptions, locals() | {"file": _texts_as_frame(file)})
    predictor = load(options.model, precision=options.precision, progress=progress)
    with needing_extra():
        from bert_tf.analysis.suggestions import suggest_rows

    return suggest_rows(predictor, options, progress)


@_checking_keywords
def distill(
    model: Path,
    output_dir: Path,
    *,
    train_batch_size: int | None = None,
    seed: int = 42,
    save_checkpoints_steps: int = 1000,
    precision: Precision = "auto",
    gradient_accumulation_steps: int = 1,
    eval_batch_size: int = 64,
    use_xla: bool | None = None,
    iterations_per_loop: int | None = None,
    use_nccl: bool = True,
    use_tpu: bool = False,
    tpu_name: str | None = None,
    tpu_zone: str | None = None,
    gcp_project: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quoting: Literal["double", "escaped", "spark", "none"] | None = None,
    header: bool | None = None,
    text_column: str | int | None = None,
    text_b_column: str | int | None = None,
    context: bool = False,
    data_dir: Path | None = None,
    unlabelled_file: Source = None,
    max_loss: float | None = None,
    layers: int | None = None,
    ask_teacher: bool = True,
    learning_rate: float = 0.0001,
    num_train_epochs: float | None = None,
    progress: Progress = QUIET,
) -> Distilled:
    """Train a smaller run on a run's answers, or resume. The result also serves as its path."""
    options = _options(DistillOptions, locals())
    start_tensorflow()
    from bert_tf.analysis.students import measure_student
    from bert_tf.training.tasks.distill import train_student

    return measure_student(train_student(options, progress), progress)


@_checking_keywords
def load(model: Path, *, precision: Precision = "auto", progress: Progress = QUIET) -> Predictor:
    """Open a run or an export once, to call its `predict` on texts many times."""
    options = _options(ModelOptions, locals())
    from bert_tf.inference.loading import load_predictor

    return load_predictor(options.model, options.precision, progress)


@_checking_keywords
def predict(
    file: Source = None,
    *,
    model: Path,
    precision: Precision = "auto",
    encoding: str | None = None,
    delimiter: str | None = None,
    quoting: Literal["double", "escaped", "spark", "none"] | None = None,
    header: bool | None = None,
    text_column: str | int | None = None,
    text_b_column: str | int | None = None,
    context: bool = False,
    text: str | Sequence[str] | None = None,
    text_b: str | Sequence[str] | None = None,
    output: Path | None = None,
    plain_csv: bool = False,
    min_confidence: float | None = None,
    progress: Progress = QUIET,
) -> pd.DataFrame:
    """A list of texts, or the rows of a file or DataFrame, with the answers beside them."""
    options = _options(PredictOptions, locals() | {"file": _texts_as_frame(file)})
    if options.output:
        raise UsageError("predict returns its answers. To write a file, call predict_file.")
    predictor = load(options.model, precision=options.precision, progress=progress)
    from bert_tf.inference.bulk import score_in_memory

    return score_in_memory(predictor, options, progress)


@_checking_keywords
def predict_file(
    file: Source = None,
    *,
    model: Path,
    precision: Precision = "auto",
    encoding: str | None = None,
    delimiter: str | None = None,
    quoting: Literal["double", "escaped", "spark", "none"] | None = None,
    header: bool | None = None,
    text_column: str | int | None = None,
    text_b_column: str | int | None = None,
    context: bool = False,
    text: str | Sequence[str] | None = None,
    text_b: str | Sequence[str] | None = None,
    output: Path | None = None,
    plain_csv: bool = False,
    min_confidence: float | None = None,
    progress: Progress = QUIET,
) -> Scored:
    """Stream answers to `output`, or else to standard output. Resumes if interrupted."""
    options = _options(PredictOptions, locals())
    predictor = load(options.model, precision=options.precision, progress=progress)
    from bert_tf.inference.bulk import score_table

    if options.output or options.plain_csv or not sys.stdout.isatty():
        return score_table(predictor, options, progress)
    with table_in_pages() as write:
        return score_table(predictor, options, progress, write)


@_checking_keywords
def export(
    model: Path,
    export_dir: Path,
    *,
    format: Literal["saved_model", "onnx", "huggingface", "model_garden"] = "saved_model",
    quantize: Literal["int8"] | None = None,
    dev_file: Source = None,
    progress: Progress = QUIET,
) -> Export:
    """Publish a run as the next version in `export_dir`. The result also serves as its path."""
    options = _options(ExportOptions, locals())
    start_tensorflow()
    from bert_tf.exporting.publishing import export_run

    return export_run(options, progress)


@_checking_keywords
def embed(
    file: Source,
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    quoting: Literal["double", "escaped", "spark", "none"] | None = None,
    header: bool | None = None,
    text_column: str | int | None = None,
    text_b_column: str | int | None = None,
    context: bool = False,
    output: Path | None = None,
    model: Path | None = None,
    pooling: Literal["cls", "mean"] = "cls",
    max_seq_length: int | None = None,
    precision: Precision = "auto",
    progress: Progress = QUIET,
) -> np.ndarray:
    """A vector for each text of a list, or each row of a table: [rows, hidden]."""
    options = _options(EmbedOptions, locals() | {"file": _texts_as_frame(file)})
    start_tensorflow()
    from bert_tf.analysis.embedding import embed_table

    return embed_table(options, progress)


@_checking_keywords
def evaluate(
    file: Source = None,
    *,
    model: Path,
    precision: Precision = "auto",
    encoding: str | None = None,
    delimiter: str | None = None,
    quoting: Literal["double", "escaped", "spark", "none"] | None = None,
    header: bool | None = None,
    text_column: str | int | None = None,
    text_b_column: str | int | None = None,
    context: bool = False,
    split: Literal["train", "dev", "test"] | None = None,
    data_dir: Path | None = None,
    label_column: str | int | Sequence[str] | None = None,
    label_map: Path | Mapping[Any, Any] | None = None,
    output_dir: Path | None = None,
    slice_by: str | Sequence[str] | None = None,
    target_accuracy: float | None = None,
    explain_mistakes: int = 8,
    language: Literal["auto", "zh", "en"] = "auto",
    progress: Progress = QUIET,
) -> Evaluation:
    """Score a model on a labelled table, or on its own test split, and write the report."""
    options = _options(EvaluateOptions, locals())
    predictor = load(options.model, precision=options.precision, progress=progress)
    with needing_extra():
        from bert_tf.analysis.evaluation import evaluate_model

    return evaluate_model(predictor, options, progress)


@_checking_keywords
def compare(
    models: Sequence[Path],
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    quoting: Literal["double", "escaped", "spark", "none"] | None = None,
    header: bool | None = None,
    text_column: str | int | None = None,
    text_b_column: str | int | None = None,
    context: bool = False,
    file: Source = None,
    split: Literal["train", "dev", "test"] | None = None,
    data_dir: Path | None = None,
    label_column: str | int | Sequence[str] | None = None,
    label_map: Path | Mapping[Any, Any] | None = None,
    no_worse_than: float | None = None,
    progress: Progress = QUIET,
) -> Comparison:
    """Score several models on one test set, and say which differences are real."""
    options = _options(CompareOptions, locals())
    with needing_extra():
        from bert_tf.analysis.comparison import compare_models

    return compare_models(options, progress)


@_checking_keywords
def monitor(
    file: Source,
    *,
    model: Path,
    precision: Precision = "auto",
    encoding: str | None = None,
    delimiter: str | None = None,
    quoting: Literal["double", "escaped", "spark", "none"] | None = None,
    header: bool | None = None,
    text_column: str | int | None = None,
    text_b_column: str | int | None = None,
    context: bool = False,
    output_dir: Path,
    by: str | int | None = None,
    data_dir: Path | None = None,
    language: Literal["auto", "zh", "en"] = "auto",
    progress: Progress = QUIET,
) -> Monitoring:
    """Test unlabelled texts for drift, estimate each label's share, and write the page."""
    options = _options(MonitorOptions, locals() | {"file": _texts_as_frame(file)})
    predictor = load(options.model, precision=options.precision, progress=progress)
    with needing_extra():
        from bert_tf.analysis.monitor import monitor_texts

    return monitor_texts(predictor, options, progress)


@_checking_keywords
def explain(
    text: str,
    *,
    model: Path,
    precision: Precision = "auto",
    text_b: str | None = None,
    label: str | None = None,
    steps: int | None = None,
    layer: int | None = None,
    attention_head: int | None = None,
    progress: Progress = QUIET,
) -> Explanation:
    """Which characters of a text drove a run's answer."""
    options = _options(ExplainOptions, locals())
    start_tensorflow()
    from bert_tf.analysis.explanation import explain_text

    return explain_text(options, progress)


@_checking_keywords
def tune(
    data_dir: Path,
    output_dir: Path,
    *,
    init_checkpoint: Path | None = None,
    preset: Literal["default", "fast", "best", "plain", "few"] | None = None,
    head: Literal["dense", "bilstm", "bilstm_attention", "label_words", "exits"] | None = None,
    template: str | None = None,
    bottom_rate_share: float | None = None,
    warmup_proportion: float = 0.1,
    weight_decay: float = 0.01,
    max_grad_norm: float = 1.0,
    dropout: float | None = None,
    adversarial_size: float | None = None,
    label_smoothing: float = 0.0,
    head_learning_rate: float | None = None,
    freeze_layers: int | None = None,
    balance: Literal["none", "weights", "sampling", "undersampling"] = "none",
    augment: float = 0.0,
    schedule: Literal["linear", "plateau"] = "linear",
    plateau_patience: int = 2,
    early_stopping_patience: int | None = None,
    seed: int = 42,
    eval_steps: int | None = None,
    save_checkpoints_steps: int = 1000,
    precision: Precision = "auto",
    gradient_accumulation_steps: int = 1,
    eval_batch_size: int = 64,
    use_xla: bool | None = None,
    iterations_per_loop: int | None = None,
    use_nccl: bool = True,
    use_tpu: bool = False,
    tpu_name: str | None = None,
    tpu_zone: str | None = None,
    gcp_project: str | None = None,
    vocab_file: Path | None = None,
    bert_config_file: Path | None = None,
    search: Literal["grid", "pruned"] = "grid",
    trials: int | None = None,
    learning_rate: float | Sequence[float] | None = None,
    train_batch_size: int | Sequence[int] = (16, 32),
    num_train_epochs: float | Sequence[float] = (3.0, 5.0),
    progress: Progress = QUIET,
) -> Tuning:
    """Search for the training options that score best on dev."""
    options = _options(TuneOptions, locals())
    start_tensorflow()
    from bert_tf.tuning.search import tune_options

    return tune_options(options, progress)


@_checking_keywords
def baseline(
    data_dir: Path,
    *,
    models: str | Sequence[str] = ("majority", "tfidf", "lstm", "frozen_bert"),
    runs: str | Sequence[Path] | None = None,
    vote: str | Sequence[str] | None = None,
    split: Literal["dev", "test"] | None = None,
    stopwords: Path | None = None,
    init_checkpoint: Path | None = None,
    seed: int = 42,
    progress: Progress = QUIET,
) -> Baselines:
    """Score cheaper models on the same splits."""
    options = _options(BaselineOptions, locals())
    start_tensorflow()
    from bert_tf.baselines.scoring import score_baselines

    return score_baselines(options, progress)


@_checking_keywords
def serve(
    model: Path,
    *,
    precision: Precision = "auto",
    host: str = "127.0.0.1",
    port: int = 5000,
    min_confidence: float | None = None,
    api_key: str | None = None,
    allow_anonymous: bool = False,
    max_body_bytes: int = 4194304,
    max_batch_size: int = 1000,
    max_queued_texts: int = 4000,
    client_timeout: float = 30.0,
    progress: Progress = QUIET,
) -> None:
    """Answer HTTP requests until SIGTERM or Ctrl-C."""
    options = _options(ServeOptions, locals())
    with needing_extra("serve"):
        from bert_tf.service.server import run_server

    run_server(options, progress)


@_checking_keywords
def check(
    *,
    precision: Precision = "auto",
    use_xla: bool | None = None,
    use_tpu: bool = False,
    tpu_name: str | None = None,
    tpu_zone: str | None = None,
    gcp_project: str | None = None,
    work_dir: Path | None = None,
    timeout: float = 600.0,
    progress: Progress = QUIET,
) -> Checked:
    """Train, export and predict with a tiny model, to see whether this machine works."""
    options = _options(CheckOptions, locals())
    from bert_tf.checking.diagnosis import check_machine

    return check_machine(options, progress)


def _read_corpus(options: CorpusOptions, progress: Progress) -> Corpus:
    from bert_tf.data.dataset import open_dataset
    from bert_tf.data.rows import read_labelled

    earlier = open_dataset(options.extend) if options.extend else None
    labelled = read_labelled(options, progress, earlier.task if earlier else None)
    start_tensorflow()
    from bert_tf.data.preparation import build_corpus

    return build_corpus(labelled, options, progress, earlier)


def _texts_as_frame(source: Source) -> Source:
    """A list, array or Series holds texts, unless it is of Path objects, which name files."""
    import pandas as pd

    if not pd.api.types.is_list_like(source) or isinstance(source, pd.DataFrame):
        return source
    texts = source if isinstance(source, pd.Series) else pd.Series(list(source), dtype=object)
    if len(texts) and all(isinstance(text, os.PathLike) for text in texts):
        return list(texts)
    if len(texts) and all(isinstance(text, str) and os.path.isfile(text) for text in texts):
        raise UsageError(
            f"{texts.iloc[0]} names a file, and a list of strings is read as texts. Give files as "
            "pathlib.Path objects, or such texts in a DataFrame."
        )
    return texts.infer_objects().to_frame("text")
