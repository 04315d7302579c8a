"""Options of `prepare`, most of which `audit` shares."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Literal

from bert_tf.errors import UsageError
from bert_tf.options.base import FRACTION, SEED, ReaderOptions, Rule, Source, flag

SEQUENCE_LENGTH: Rule = (lambda value: 5 <= value <= 8192, "from 5 to 8192")
CHECKPOINT_HELP = "checkpoint prefix, folder, Google's zip, or a model's name"
LABEL_COLUMN_HELP = "name or number of the label column, or several: A,B (default: detected)"
LABEL_MAP_HELP = "rename or merge labels: 1=bad,2=bad,5=good, or a file of names, one a line"
FEWEST_TO_SPLIT = 100  # Rows. A tenth of fewer would tell nothing, and be missed in training.
_USUAL_SHARE = f"(default: 0.1, or none of under {FEWEST_TO_SPLIT} rows)"


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorpusOptions(ReaderOptions):
    """How a labelled file becomes tokenized splits."""

    file: Source = flag(
        "labelled tables or folders of them, or waimai_10k, chnsenticorp or ecisa",
        positional=True,
        path=True,
    )
    dev_file: Source = flag("your own dev split", None, path=True)
    test_file: Source = flag("your own test split", None, path=True)
    dev_fraction: float | None = flag(f"share of FILE for dev {_USUAL_SHARE}", None, FRACTION)
    test_fraction: float | None = flag(f"share of FILE for test {_USUAL_SHARE}", None, FRACTION)
    label_column: str | None = flag(LABEL_COLUMN_HELP, None)
    problem_type: Literal["auto", "single_label", "multi_label", "ordinal", "regression"] = flag(
        "one class, tags, ordered classes or a number (auto: classes or tags, by the cells)", "auto"
    )
    label_separator: str | None = flag(
        "what separates the tags in a cell (default: detected)", None, (bool, "a character or more")
    )
    empty_means_no_tag: bool = flag(
        "an empty cell is a text with no tag, not an unlabelled one", False
    )
    group_column: str | None = flag("rows that share a value here stay in one split", None)
    labels: tuple[str, ...] | None = flag("the labels in id order; others are set aside", None)
    label_map: str | Mapping[Any, Any] | None = flag(LABEL_MAP_HELP, None)
    clean: Literal["basic", "weibo", "strict", "none"] = flag("text cleaning", "basic")
    max_seq_length: int = flag("tokens an example", 128, SEQUENCE_LENGTH)
    truncation: Literal["head", "tail", "head_tail"] = flag("what a long text keeps", "head")
    init_checkpoint: str | None = flag(
        f"{CHECKPOINT_HELP} (default: chinese_L-12_H-768_A-12)", None, path=True
    )
    vocab_file: str | None = flag("a vocabulary, in place of the checkpoint's", None, path=True)
    do_lower_case: bool | None = flag("(default: as the vocabulary needs)", None)
    extend: str | None = flag(
        "earlier records to add FILE to: their texts keep their splits, and their labels their ids",
        None,
        path=True,
    )
    drop_overlap: bool = flag("set aside dev and test rows whose text is also in train", False)
    seed: int = flag("seed of the splits", 42, SEED)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label_separator and self.problem_type not in ("auto", "multi_label"):
            raise UsageError(f"--label_separator is for tags, not for {self.problem_type}.")
        if self.labels and self.problem_type == "regression":
            raise UsageError("--labels is for classes and tags, not for regression.")
        if sum(self.fractions().values()) >= 1:
            raise UsageError("--dev_fraction and --test_fraction leave nothing to train on.")

    def fractions(self, rows: float = math.inf) -> dict[str, float]:
        """The splits to be cut from FILE, if it has this many labelled rows."""
        usual = 0.1 if rows >= FEWEST_TO_SPLIT else 0
        given = {"dev": self.dev_fraction, "test": self.test_fraction}
        files = {"dev": self.dev_file, "test": self.test_file}
        shares = {split: usual if share is None else share for split, share in given.items()}
        return {split: share for split, share in shares.items() if share and files[split] is None}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PrepareOptions(CorpusOptions):
    output_dir: str = flag("folder for the records", path=True)
