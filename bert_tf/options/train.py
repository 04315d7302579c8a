"""Options of `train`. Names are run_classifier.py's where it has one."""

import copy
import dataclasses
import math
from collections.abc import Collection
from typing import Any, Literal, Self

from bert_tf.errors import UsageError
from bert_tf.options.base import (
    FRACTION,
    NOT_NEGATIVE,
    POSITIVE,
    PROBABILITY,
    SEED,
    Options,
    Precision,
    ReaderOptions,
    Source,
    flag,
)
from bert_tf.options.prepare import CHECKPOINT_HELP, SEQUENCE_LENGTH

ENOUGH_STEPS = 100
_MOST_USUAL_EPOCHS = 4


@dataclasses.dataclass(frozen=True)
class Preset:
    """A named recipe. It fills in the training options that the user has left out."""

    learning_rate: float
    bottom_rate_share: float
    epochs: float
    most_epochs: float  # A small data set gets more epochs, toward `enough_steps`.
    frozen_share: float | None = None  # Of the layers. Even at 0 the embeddings are frozen.
    dropout: float | None = None
    adversarial_size: float = 0.0
    batch_size: int = 32
    enough_steps: int = ENOUGH_STEPS
    depth: float = 12  # That the rate is for. A deeper encoder diverges sooner, and gets less.

    def values(self, epoch_steps: int, layers: int, tags: int = 0) -> dict[str, Any]:
        # Each of many tags is in few rows, and so in few steps. A fixed recipe stays as it is.
        stretch = min(max(tags // 20, 1), 3) if self.epochs < self.most_epochs else 1
        needed = min(
            math.ceil(stretch * self.enough_steps / epoch_steps), stretch * self.most_epochs
        )
        return {
            "learning_rate": self.learning_rate * min(self.depth / layers, 1),
            "bottom_rate_share": self.bottom_rate_share,
            "num_train_epochs": max(min(stretch * self.epochs, _MOST_USUAL_EPOCHS), needed),
            "freeze_layers": None if self.frozen_share is None else int(self.frozen_share * layers),
            "dropout": self.dropout,
            "adversarial_size": self.adversarial_size,
        }


PRESETS = {
    "plain": Preset(2e-5, 1.0, epochs=3, most_epochs=3, depth=math.inf),
    "default": Preset(1e-4, 0.15, epochs=2, most_epochs=6, frozen_share=0),
    "fast": Preset(1.5e-4, 0.28, epochs=1, most_epochs=4, frozen_share=0.5, dropout=0),
    "best": Preset(1e-4, 0.15, epochs=3, most_epochs=8, frozen_share=0, adversarial_size=0.08),
    "few": Preset(
        3e-5, 1.0, epochs=4, most_epochs=6, frozen_share=0.5, batch_size=8, enough_steps=60
    ),
}


HARDWARE_OPTIONS = (
    *("save_checkpoints_steps", "precision", "gradient_accumulation_steps", "eval_batch_size"),
    *("use_xla", "iterations_per_loop", "use_nccl"),
    *("use_tpu", "tpu_name", "tpu_zone", "gcp_project"),
)
# For layers that have far to go: an LSTM, an exit, and the output of each tag, which few rows have.
NEW_LAYER_RATE = 1e-3
_PRESET = "(default: the preset's)"


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainOptions(ReaderOptions):
    """What a preset decides is None until `with_preset`."""

    data_dir: str | None = flag(
        "records from `bert-tf prepare`, or a task's files", None, path=True
    )
    output_dir: str = flag("the run's folder; the same command resumes it", path=True)
    init_checkpoint: str | None = flag(
        f"{CHECKPOINT_HELP} (default: the one that the records were made for)", None, path=True
    )
    unlabelled_file: Source = flag(
        "texts without labels, to pre-train on first: a table, or lines", None, path=True
    )

    preset: Literal["default", "fast", "best", "plain", "few"] | None = flag(
        "a recipe, whose values other flags override (default: default; under 1,000 rows, few; "
        "with --learning_rate, plain: Google's)",
        None,
    )
    head: Literal["dense", "bilstm", "bilstm_attention", "label_words", "exits"] = flag(
        "the layers between the encoder and the logits (default: dense; with preset few, "
        "label_words; distill uses exits)",
        None,
        recipe=True,
    )
    template: str | None = flag(
        "for label words, such as 很[MASK]。{text} (default: by the language and the labels)",
        None,
        recipe=True,
    )
    train_batch_size: int = flag(
        "global batch size, over all devices (default: 32; with preset few, 8)",
        None,
        POSITIVE,
        recipe=True,
    )
    learning_rate: float = flag(
        f"peak rate of the top layer {_PRESET}", None, POSITIVE, recipe=True
    )
    bottom_rate_share: float = flag(
        f"layer-wise rate decay: the embeddings' rate, as a share of the top layer's {_PRESET}",
        None,
        PROBABILITY,
        recipe=True,
    )
    num_train_epochs: float = flag(f"passes over the data {_PRESET}", None, POSITIVE, recipe=True)
    warmup_proportion: float = flag("share of steps of warm-up", 0.1, PROBABILITY, recipe=True)
    weight_decay: float = flag("on all but norms and biases", 0.01, NOT_NEGATIVE, recipe=True)
    max_grad_norm: float = flag("gradients are clipped to this norm", 1.0, POSITIVE, recipe=True)
    dropout: float | None = flag(
        "of every layer (default: the checkpoint's, 0.3 in an LSTM, 0 with --preset fast)",
        None,
        FRACTION,
        recipe=True,
    )
    adversarial_size: float = flag(
        f"FGM's perturbation norm; adversarial training takes 1.7× the time {_PRESET}",
        None,
        NOT_NEGATIVE,
        recipe=True,
    )
    label_smoothing: float = flag(
        "share of each one-hot target that is spread evenly", 0.0, FRACTION, recipe=True
    )
    head_learning_rate: float | None = flag(
        "peak rate of new layers (default: 1e-3 with an LSTM or tags, else --learning_rate)",
        None,
        POSITIVE,
        recipe=True,
    )
    freeze_layers: int | None = flag(
        f"freeze the embeddings and this many of the lowest layers {_PRESET}",
        None,
        NOT_NEGATIVE,
        recipe=True,
    )
    balance: Literal["none", "weights", "sampling", "undersampling"] = flag(
        "class weights, or a balanced sampler, against class imbalance", "none", recipe=True
    )
    augment: float = flag("share of words deleted or swapped", 0.0, FRACTION, recipe=True)
    schedule: Literal["linear", "plateau"] = flag(
        "after warm-up: fall to 0, or halve when dev stalls", "linear", recipe=True
    )
    plateau_patience: int = flag(
        "dev evaluations without gain before the rate halves", 2, POSITIVE, recipe=True
    )
    early_stopping_patience: int | None = flag(
        "stop after this many dev evaluations without gain", None, POSITIVE, recipe=True
    )
    seed: int = flag("seed of the order, the head and dropout", 42, SEED, recipe=True)
    eval_steps: int | None = flag(
        "steps between dev evaluations, besides each epoch's end (default: half a long epoch)",
        None,
        POSITIVE,
        recipe=True,
    )
    save_checkpoints_steps: int = flag(
        "steps between checkpoints, besides each evaluation", 1000, POSITIVE
    )

    precision: Precision = flag("precision of the arithmetic", "auto")
    gradient_accumulation_steps: int = flag(
        "micro-batches in each batch; more of them take less memory", 1, POSITIVE
    )
    eval_batch_size: int = flag("examples scored at once, over all devices", 64, POSITIVE)
    use_xla: bool | None = flag(
        "compile the whole step, with static shapes, or nothing (default: the whole on GPU and "
        "TPU, parts on a CPU)",
        None,
    )
    iterations_per_loop: int | None = flag(
        "steps a host call (default: 50 on GPU and TPU, else 1)", None, POSITIVE
    )
    use_nccl: bool = flag("for several GPU workers; false sends gradients over gRPC", True)
    use_tpu: bool = flag("train on a Cloud TPU", False)
    tpu_name: str | None = flag("name or grpc:// address (default: this TPU VM's own)", None)
    tpu_zone: str | None = flag("the TPU's zone", None)
    gcp_project: str | None = flag("the TPU's project", None)

    task_name: str | None = flag("run_classifier.py: cola, mnli, mrpc, xnli or your own", None)
    vocab_file: str | None = flag("(default: the checkpoint's)", None, path=True)
    bert_config_file: str | None = flag("(default: the checkpoint's)", None, path=True)
    do_lower_case: bool | None = flag("(default: as the vocabulary needs)", None)
    max_seq_length: int | None = flag("(default: the records', or 128)", None, SEQUENCE_LENGTH)
    labels: tuple[str, ...] | None = flag("names in id order, for data without dataset.json", None)
    do_train: bool | None = flag("(default: true, unless --do_eval or --do_predict is)", None)
    do_eval: bool = flag("write eval_results.txt for dev", False)
    do_predict: bool = flag("write test_results.tsv for test", False)
    predict_batch_size: int | None = flag("(default: --eval_batch_size)", None, POSITIVE)
    master: str | None = flag("run_classifier.py: a TPU's address, as --tpu_name", None)
    num_tpu_cores: int | None = flag(
        "run_classifier.py: all cores are used, whatever it says", None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.template and self.head not in (None, "label_words"):
            raise UsageError(f"--template is for label words, not for --head {self.head}.")

    @property
    def follows_dev(self) -> bool:
        return bool(self.early_stopping_patience) or self.schedule == "plateau"

    @property
    def names_recipe(self) -> bool:
        """Whether the user has taken over from the choices that go by the size of the data."""
        return bool(self.preset or self.learning_rate or self.head not in (None, "label_words"))

    def with_preset(self, preset: str, examples: int, layers: int, tags: int = 0) -> Self:
        size = self.train_batch_size or PRESETS[preset].batch_size
        values = PRESETS[preset].values(math.ceil(examples / size), layers, tags)
        values |= {"train_batch_size": size, "head": "dense"}
        left_out = {name: value for name, value in values.items() if getattr(self, name) is None}
        return dataclasses.replace(self, preset=preset, **left_out)  # type: ignore[arg-type]

    @property
    def trains(self) -> bool:
        return not (self.do_eval or self.do_predict) if self.do_train is None else self.do_train

    @property
    def only_trains(self) -> bool:
        return self.trains and not (self.do_eval or self.do_predict)

    @property
    def head_rate_factor(self) -> float:
        usual = self.learning_rate if self.head in ("dense", "label_words") else NEW_LAYER_RATE
        return (self.head_learning_rate or usual) / self.learning_rate

    @property
    def recipe(self) -> dict[str, Any]:
        """The options that make one run differ from another. The rest may change on resuming."""
        fields = dataclasses.fields(self)
        return {f.name: getattr(self, f.name) for f in fields if f.metadata.get("recipe")}


def borrowed(names: Collection[str]) -> Any:
    """A base class with these options of `train`, for another command that trains."""
    fields = [field for field in dataclasses.fields(TrainOptions) if field.name in names]
    return dataclasses.make_dataclass(
        "Borrowed",
        [(field.name, field.type, copy.copy(field)) for field in fields],
        bases=(Options,),
        frozen=True,
        kw_only=True,
    )
