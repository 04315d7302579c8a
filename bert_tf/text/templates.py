"""The template that label words are read through, and the tokens of the labels' names."""

import re
from collections.abc import Sequence

import numpy as np

from bert_tf.errors import UsageError
from bert_tf.text.library_engine import LibraryTokenizer
from bert_tf.text.settings import Template, TextSettings
from bert_tf.text.vocabulary import Vocabulary

MASK, TEXT = "[MASK]", "{text}"

# By whether the texts are Chinese. Two or three labels are most often a verdict, and more a topic.
_FOR_VERDICTS = {True: "[MASK][MASK]：{text}。很[MASK]。", False: "[MASK]: {text} It was [MASK]."}
_FOR_TOPICS = {True: "【[MASK][MASK]】{text}（分类：[MASK][MASK]）", False: "About [MASK]: {text}"}
_MOST_VERDICTS = 3
_IDEOGRAPH = re.compile("[一-鿿]")
_WORD = re.compile(r"[^\W\d_]{2,}")
_CODE = re.compile(r"(?i)(?:label|class|cat|type|类别?|标签|第)?[\W_]*[a-z]?[\d\W_]*类?")


def is_chinese(input_ids: np.ndarray, vocabulary: Vocabulary) -> bool:
    ids, counts = np.unique(input_ids, return_counts=True)
    ideographic = [bool(_IDEOGRAPH.search(vocabulary.tokens[i])) for i in ids]
    return bool(counts[ideographic].sum() > 0.25 * counts.sum())


def usual_pattern(classes: int, chinese: bool) -> str:
    return (_FOR_VERDICTS if classes <= _MOST_VERDICTS else _FOR_TOPICS)[chinese]


def parse_template(pattern: str, settings: TextSettings) -> Template:
    vocabulary = settings.vocabulary
    if pattern.count(TEXT) != 1 or MASK not in pattern:
        raise UsageError(
            f"--template needs one {TEXT} and at least one {MASK}, as in 很{MASK}。{TEXT}"
        )
    tokenize = LibraryTokenizer(vocabulary, settings.do_lower_case)

    def ids(side: str) -> tuple[int, ...]:
        mask = vocabulary.mask_id
        pieces = [[mask, *tokenize([piece.rstrip()])[0].tolist()] for piece in side.split(MASK)]
        return tuple(token for piece in pieces for token in piece)[1:]

    template = Template(pattern, *map(ids, pattern.split(TEXT)))
    if len(template) > settings.max_seq_length // 2:
        raise UsageError(
            f"--template takes {len(template)} of the {settings.max_seq_length} tokens, which is "
            "over half. Shorten it, or make records with a larger --max_seq_length."
        )
    return template


def label_tokens(
    labels: Sequence[str], settings: TextSettings, chinese: bool
) -> list[list[int]] | None:
    """The ids of each name's words. None unless all are words in the texts' language."""
    vocabulary = settings.vocabulary
    tokenize = LibraryTokenizer(vocabulary, settings.do_lower_case)
    found = []
    for label in labels:
        if _CODE.fullmatch(label):
            return None
        ids, _ = tokenize([" " + re.sub(r"[\W_]+", " ", label)])
        found.append([int(i) for i in ids if i != vocabulary.ids[vocabulary.unknown]])
    # One name in another script, such as IT among Chinese ones, does no harm.
    native = [bool((_IDEOGRAPH if chinese else _WORD).search(label)) for label in labels]
    return found if all(found) and np.mean(native) > 0.5 else None
