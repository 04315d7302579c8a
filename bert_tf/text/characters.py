"""Sets of characters, written for RE2's [...] classes."""

import functools
import itertools
import re
import sys
import unicodedata
from collections.abc import Iterable

ASCII_SYMBOLS = r"!-/:-@\[-`{-~"
IDEOGRAPHS = (
    r"\x{4E00}-\x{9FFF}\x{3400}-\x{4DBF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2CEAF}"
    r"\x{F900}-\x{FAFF}\x{2F800}-\x{2FA1F}"
)


def category(*prefixes: str) -> str:
    """The characters of Unicode categories, by Python's tables, which Google's tokenizer uses.

    RE2's own \\p{...} follows another Unicode version, and would differ on recent characters.
    """
    names = "|".join(prefix.ljust(2, ".") for prefix in prefixes)
    # Each name is a capital and a small letter, so a match cannot start inside one.
    runs = re.finditer(f"(?:{names})+", _categories())
    return "".join(_span(run.start() // 2, run.end() // 2 - 1) for run in runs)


def listed(characters: Iterable[str]) -> str:
    points = enumerate(sorted(set(map(ord, characters))))
    runs = (list(run) for _, run in itertools.groupby(points, lambda pair: pair[1] - pair[0]))
    return "".join(_span(run[0][1], run[-1][1]) for run in runs)


@functools.cache
def _categories() -> str:
    return "".join(map(unicodedata.category, map(chr, range(sys.maxunicode + 1))))


def _span(first: int, last: int) -> str:
    return rf"\x{{{first:X}}}-\x{{{last:X}}}"
