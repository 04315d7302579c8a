"""Finds the typed characters that each token came from.

The cleaner and the tokenizer keep no offsets. So the text is cut into small pieces, each piece is
encoded alone, and those tokens are matched with the tokens of the whole text.
"""

import dataclasses
import difflib
import re
from collections.abc import Sequence

import numpy as np

from bert_tf.data.examples import Examples
from bert_tf.text.library_engine import LibraryEncoder

NOWHERE = -1

_LETTER = r"[^\W_\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
_MODIFIERS = r"(?:[\u0300-\u036f\ufe0f\u20e3🏻-🏿]|\u200d[\u2190-\u2bff\U0001f000-\U0001faff]?)*"
# White space, an HTML entity, a flag, a contraction, a word, or one character as a reader sees it.
_PIECE = re.compile(
    r"\s+|&(?:amp;)*#?[A-Za-z0-9]{1,32};|[🇦-🇿]{2}|'(?:s|t|re|ve|m|ll|d)\b|[.!?]+|"
    rf"(?:{_LETTER}{_MODIFIERS})+|.{_MODIFIERS}"
)
# Probing takes time in the square of the length, and matching in the size of the window.
_MOST_PROBED_CHARACTERS = 2000
_WINDOW_TOKENS = 20_000


@dataclasses.dataclass(frozen=True)
class Alignment:
    inputs: dict[str, np.ndarray]  # A padded batch of one example.
    pieces: list[list[str]]  # Of each text. Joined, they give it back.
    # [tokens, 2]: the numbers of the text and of the piece. NOWHERE for [CLS] and [SEP].
    sources: np.ndarray
    unread: list[range]  # Of each text, the pieces that truncation cut off.

    def by_piece(self, values: np.ndarray) -> list[np.ndarray]:
        """Adds up a number for each token into a number for each piece of each text."""
        texts, places = self.sources.T
        return [
            np.bincount(places[texts == index], values[texts == index], len(pieces))
            for index, pieces in enumerate(self.pieces)
        ]


class Aligner:
    def __init__(self, encoder: LibraryEncoder) -> None:
        self._encoder = encoder

    def __call__(self, texts: Sequence[str]) -> Alignment:
        ids = [np.array(self._tokens([text])[0], np.int32) for text in texts]
        # Negative numbers in place of the ids show which tokens outlast truncation.
        offsets = np.cumsum([0, *map(len, ids)])
        numbers = [~np.arange(offsets[i], offsets[i + 1], dtype=np.int32) for i in range(len(ids))]
        framed = self._encoder.frame(*((row, np.array([len(row)])) for row in numbers))
        input_ids = framed.input_ids
        is_text = input_ids < 0
        kept = ~input_ids[is_text]
        input_ids[is_text] = np.concatenate(ids)[kept]

        pieces = [_PIECE.findall(text) for text in texts]
        places = np.concatenate(list(map(self._places, pieces, ids)))[kept]
        owners = np.searchsorted(offsets, kept, side="right") - 1
        sources = np.full((len(input_ids), 2), NOWHERE)
        sources[is_text] = np.stack([np.where(places == NOWHERE, NOWHERE, owners), places], axis=1)
        unread = [
            self._unread(places[owners == i], len(ids[i]), len(pieces[i])) for i in range(len(ids))
        ]
        return Alignment(Examples.from_sequences(framed).padded(), pieces, sources, unread)

    def _unread(self, kept_places: np.ndarray, token_count: int, piece_count: int) -> range:
        """The pieces between a text's kept head and its kept tail, either of which may be empty."""
        if len(kept_places) == token_count:
            return range(0)
        head, tail = np.split(kept_places, [self._encoder.settings.head_tokens(len(kept_places))])
        return range(head.max(initial=-1) + 1, tail.min(initial=piece_count))

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        ids, lengths = self._encoder.tokenize(texts)
        return [part.tolist() for part in np.split(ids, lengths.cumsum()[:-1])]

    def _places(self, pieces: list[str], ids: np.ndarray) -> np.ndarray:
        """The piece of each token that truncation could keep."""
        # Byte pairs count the space before a word as part of it, and a removed tag leaves one.
        spelled = {
            place: f" {piece}" if place and pieces[place - 1][-1] in " >" else piece
            for place, piece in enumerate(pieces)
            if not piece.isspace()
        }
        distinct = list({"", *spelled.values()})
        alone = dict(zip(distinct, self._tokens(distinct), strict=True))
        pairs = [(token, place) for place, piece in spelled.items() for token in alone[piece]]
        candidates = np.array(pairs, int).reshape(-1, 2)
        if np.array_equal(candidates[:, 0], ids):
            return candidates[:, 1]
        if sum(map(len, pieces)) <= _MOST_PROBED_CHARACTERS and pieces:
            candidates = candidates[self._outlast_cleaning(pieces)[candidates[:, 1]]]
        places, most = np.full(len(ids), NOWHERE), self._encoder.settings.max_seq_length
        window = min(2 * most + max(len(candidates) - len(ids), 0), _WINDOW_TOKENS)
        if len(ids) > most:
            places[::-1][:most] = _match(ids[::-1][:most], candidates[::-1][:window])
        places[:most] = _match(ids[:most], candidates[:window])
        return places

    def _outlast_cleaning(self, pieces: list[str]) -> np.ndarray:
        """Tells a word in a tag or a user's name from the same word in the text beside it.

        Typed twice, a piece that counts lengthens the cleaned text by just its own length.
        """
        doubled = ["".join(pieces[: i + 1] + pieces[i:]) for i in range(len(pieces))]
        whole, twice, own = (
            np.array([len(text) for text in self._encoder.clean(texts)])
            for texts in (["".join(pieces)], doubled, pieces)
        )
        return twice - whole == own


def _match(ids: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """`candidates` has rows of a token and its piece. An unmatched token takes the nearest."""
    places = np.full(len(ids), NOWHERE)
    if len(candidates):
        matcher = difflib.SequenceMatcher(None, ids.tolist(), candidates[:, 0].tolist(), False)
        for _, start, end, first, last in matcher.get_opcodes():
            chosen = np.minimum(first + np.arange(end - start), max(last - 1, 0))
            places[start:end] = candidates[chosen, 1]
    return places
