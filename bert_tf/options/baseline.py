"""Options of `baseline`."""

import dataclasses
from typing import Literal

from bert_tf.errors import UsageError
from bert_tf.options.base import SEED, Options, Rule, flag
from bert_tf.options.prepare import CHECKPOINT_HELP

BASELINES = ("majority", "tfidf", "lstm", "frozen_bert")

_BASELINE: Rule = (lambda name: name in BASELINES, f"one of {', '.join(BASELINES)}")
_NOT_EMPTY: Rule = (bool, "a path")


@dataclasses.dataclass(frozen=True, kw_only=True)
class BaselineOptions(Options):
    data_dir: str = flag("records from `bert-tf prepare`", path=True)
    models: tuple[str, ...] = flag("the baselines to fit", BASELINES, _BASELINE)
    runs: tuple[str, ...] | None = flag(
        "runs or exports to score beside them", None, _NOT_EMPTY, repeated=True
    )
    vote: tuple[str, ...] | None = flag(
        "members of the soft vote, from --models and --runs (default: all but majority)", None
    )
    split: Literal["dev", "test"] | None = flag("to report (default: test, else dev)", None)
    stopwords: str | None = flag(
        "for lstm: a UTF-8 file with a word a line (default: a short list)", None, path=True
    )
    init_checkpoint: str | None = flag(
        f"for frozen_bert: {CHECKPOINT_HELP} (default: the records')", None, path=True
    )
    seed: int = flag("seed of the LSTM and of samples", 42, SEED)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.names or len(set(self.names)) < len(self.names):
            raise UsageError("--models and --runs must name at least one model, and each once.")
        for name in self.vote or ():
            if name not in self.names:
                raise UsageError(f"--vote names {name}. Choose from {', '.join(self.names)}.")
        if self.vote is not None and len(set(self.vote)) < 2:
            raise UsageError("--vote needs two members or more.")

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.models, *(self.runs or ()))

    @property
    def voters(self) -> list[str]:
        return list(dict.fromkeys(self.vote or (n for n in self.names if n != "majority")))
