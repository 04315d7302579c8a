"""Options of `explain`."""

import dataclasses

from bert_tf.errors import UsageError
from bert_tf.options.base import POSITIVE, Rule, flag
from bert_tf.options.predict import ModelOptions

_STEPS: Rule = (lambda value: 1 <= value <= 1024, "from 1 to 1024")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExplainOptions(ModelOptions):
    model: str = flag("a run folder", path=True)
    text: str = flag("the text to explain", verbatim=True)
    text_b: str | None = flag("its second text, for a pair model", None, verbatim=True)
    label: str | None = flag(
        "the class, tag or label column to explain (default: the answer, or its first part)", None
    )
    steps: int | None = flag(
        "points of the integral (default: 32, down to 8 for long texts)", None, _STEPS
    )
    layer: int | None = flag("also show this layer's attention map, from 1", None, POSITIVE)
    attention_head: int | None = flag(
        "of that layer, from 1 (default: the mean of all)", None, POSITIVE
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.text.strip():
            raise UsageError("--text is empty.")
        if self.attention_head and not self.layer:
            raise UsageError("--attention_head needs --layer.")
