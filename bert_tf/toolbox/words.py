"""Cuts texts into words, less the stop words."""

from collections.abc import Callable
from pathlib import Path

from bert_tf.errors import UsageError, needing_extra
from bert_tf.text.negations import is_negation

_STOP_WORDS = """
的 地 得 了 着 过 之 所 是 在 于 从 向 把 被 给 对 以 为 和 与 及 或 以及 或者 并且 而且
我 你 您 他 她 它 我们 你们 他们 她们 它们 咱们 自己 这 那 这个 那个 这些 那些 这里 那里 其 此 该
个 一个 一些 等 等等 然后 于是 因为 所以 关于 对于 ， 。 、 ： ； （ ） , . : ; ( )
a an the of to in on at by for from with and or as is are was were be been it its this that
i you he she we they my your his her our their
"""


def word_cutter(stop_word_file: str | None) -> Callable[[str], list[str]]:
    with needing_extra("toolbox"):
        import rjieba
    listed = _read(stop_word_file) if stop_word_file else _STOP_WORDS
    # Common lists hold 不 and 没, without which 不好 would read as 好.
    stop_words = {word for word in listed.lower().split() if not is_negation(word)}
    return lambda text: [w for w in rjieba.cut(text.lower()) if w.strip() and w not in stop_words]


def _read(path: str) -> str:
    try:
        return Path(path).read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"Cannot read --stopwords {path} as UTF-8 text: {error}") from error
