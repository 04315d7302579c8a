"""A WordPiece vocabulary file."""

import dataclasses
import functools
import hashlib
import re
from typing import ClassVar, Self

from bert_tf.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    tokens: tuple[str, ...] = dataclasses.field(repr=False)

    file_name: ClassVar[str] = "vocab.txt"
    unknown, start, separator = "[UNK]", "[CLS]", "[SEP]"

    @classmethod
    def parse(cls, content: bytes, source: str) -> Self:
        # Not splitlines(): two tokens of the Chinese vocabulary hold U+2028.
        lines = content.decode("utf-8-sig", "ignore").removesuffix("\n").split("\n")
        vocabulary = cls(tuple(line.removesuffix("\r") for line in lines))
        for token in (cls.unknown, cls.start, cls.separator):
            if token not in vocabulary.ids:
                raise UsageError(f"{source} has no {token} line, so it is not a BERT vocabulary.")
        return vocabulary

    def to_bytes(self) -> bytes:
        return "".join(f"{token}\n" for token in self.tokens).encode()

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        """As Google reads the file: tokens are stripped, and the last of two equal ones wins."""
        return {token.strip(): index for index, token in enumerate(self.tokens)}

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()

    @property
    def is_cased(self) -> bool:
        """Whether capitals occur outside markers such as [CLS] and <S>. Configs get this wrong."""
        return any(re.search("[A-Z]", token) for token in self.tokens if token[:1] not in "[<")

    def lower_case(self, asked: bool | None) -> bool:
        """Whether texts are to be lower-cased, given what --do_lower_case says."""
        if asked is False and not self.is_cased:
            raise UsageError(
                "--do_lower_case is false, but the vocabulary has no capitals, so every word "
                "with one would become [UNK]. Leave the flag out."
            )
        if asked and self.is_cased:
            raise UsageError(
                "--do_lower_case is true, but the vocabulary is cased, so texts would not look as "
                "they did in pre-training. Leave the flag out."
            )
        return not self.is_cased

    def spell(self, token: str) -> tuple[str, bool]:
        """The token's text, and whether it begins a word."""
        return token.removeprefix("##"), not token.startswith("##")
