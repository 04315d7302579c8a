"""The sets of characters by which BERT splits a text into words, and how to write them in a regex.

Categories come from Python's tables, as in Google's tokenizer. A regex engine's own \\p{...}
follows another Unicode version, and would differ on recent characters.
"""

import dataclasses
import functools
import itertools
import re
import sys
import unicodedata
from collections.abc import Iterable

Span = tuple[int, int]  # The first code point and the last.


@dataclasses.dataclass(frozen=True)
class CharacterSet:
    categories: tuple[str, ...] = ()  # Such as "Mn", or "P" for every kind of punctuation.
    spans: tuple[Span, ...] = ()

    def __contains__(self, character: str) -> bool:
        point = ord(character)
        return unicodedata.category(character).startswith(self.categories) or any(
            first <= point <= last for first, last in self.spans
        )

    @functools.cached_property
    def pattern(self) -> str:
        """A [...] class. Categories need a scan of all of Unicode, once in a process."""
        spans = list(self.spans)
        if self.categories:
            names = "|".join(name.ljust(2, ".") for name in self.categories)
            # Each name is a capital and a small letter, so a match cannot start inside one.
            runs = re.finditer(f"(?:{names})+", _all_categories())
            spans += [(run.start() // 2, run.end() // 2 - 1) for run in runs]
        return "[{}]".format("".join(rf"\x{{{a:X}}}-\x{{{b:X}}}" for a, b in spans))


def spans_of(characters: Iterable[str]) -> tuple[Span, ...]:
    points = enumerate(sorted(set(map(ord, characters))))
    runs = (list(run) for _, run in itertools.groupby(points, lambda pair: pair[1] - pair[0]))
    return tuple((run[0][1], run[-1][1]) for run in runs)


@functools.cache
def _all_categories() -> str:
    return "".join(map(unicodedata.category, map(chr, range(sys.maxunicode + 1))))


ASCII_SYMBOLS = spans_of(r"""!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~""")
_IDEOGRAPHS = (
    (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x2A6DF),
    (0x2A700, 0x2CEAF),
    (0x2F800, 0x2FA1F),
)

# Google's steps, in order. Its split() also breaks at U+2028 and U+2029, hence all of Z.
SPACES = CharacterSet(("Z",), spans_of("\t\n\r"))
DROPPED = CharacterSet(("Cc", "Cf"), spans_of("\ufffd"))
ACCENTS = CharacterSet(("Mn",))  # Dropped from lower-cased texts, after NFD.
ISOLATED = CharacterSet(("P",), ASCII_SYMBOLS + _IDEOGRAPHS)  # Each is a word by itself.

# NFD sorts each run of combining marks, in quadratic time. As in Unicode's stream-safe format, a
# grapheme joiner, which is dropped with the accents, ends the run after every so many.
MOST_MARKS = 200
_BLOCKS_WITH_MARKS = CharacterSet(spans=((0x300, 0x33FF), (0xA000, 0xFE2F), (0x10000, 0x1FFFF)))
RUN_OF_MARKS = f"{_BLOCKS_WITH_MARKS.pattern}{{{MOST_MARKS}}}"
GRAPHEME_JOINER = "\u034f"

# A text of these alone has no tokens, even for a vocabulary that could spell them.
INVISIBLE = CharacterSet(("Z", "Cc", "Cf"))
