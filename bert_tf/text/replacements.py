"""What cleaning puts in place of HTML entities and of characters that a vocabulary lacks.

The table is built once and stored with the records, so a newer `emoji` package cannot change what
a trained model sees.
"""

import html.entities
import re
import sys
import unicodedata

from bert_tf.text.encoder import AnyVocabulary
from bert_tf.text.vocabulary import Vocabulary

_PLAIN_PUNCTUATION = {'"': "“”„‟〝〞〟", "'": "‘’‚‛`′", "-": "—–―‒‐‑−", "...": "…⋯"}
_SKIN_TONES = "🏻🏼🏽🏾🏿"
_FLAG = re.compile("[🇦-🇿]{2}")


def build_replacements(vocabulary: AnyVocabulary, lower_case: bool) -> dict[str, str]:
    entities = {f"&{name}": text for name, text in html.entities.html5.items() if name[-1] == ";"}
    if not isinstance(vocabulary, Vocabulary):  # Byte pairs can spell anything.
        return entities
    return _lacking_characters(vocabulary, lower_case) | entities


def _lacking_characters(vocabulary: Vocabulary, lower_case: bool) -> dict[str, str]:
    def known(character: str) -> bool:
        if lower_case:
            parts = unicodedata.normalize("NFD", character.lower())
            character = "".join(part for part in parts if unicodedata.category(part) != "Mn")
        return all(part in vocabulary.ids or part == " " for part in character)

    table = {}
    # Styled letters, circled digits, Kangxi radicals and the like.
    for character in filter(unicodedata.decomposition, map(chr, range(sys.maxunicode + 1))):
        plain = unicodedata.normalize("NFKC", character)
        if plain.strip() and all(map(known, plain)):
            table[character] = plain
    # English vocabularies hold a few hundred ideographs among 30,000 tokens.
    ideographs = sum("一" <= token[:1] <= "鿿" for token in vocabulary.tokens)
    table |= _emoji_names(chinese=ideographs > 0.05 * len(vocabulary.tokens))
    table |= dict.fromkeys(_SKIN_TONES, "")
    table |= {mark: plain for plain, marks in _PLAIN_PUNCTUATION.items() for mark in marks}
    return {source: target for source, target in table.items() if not all(map(known, source))}


def _emoji_names(chinese: bool) -> dict[str, str]:
    import emoji  # Slow to import, and needed only when records are made.

    language = "zh" if chinese else "en"
    emoji.config.load_language(language)
    return {
        symbol: " {} ".format(names.get(language, names["en"]).strip(":").replace("_", " "))
        for symbol, names in emoji.EMOJI_DATA.items()
        if len(symbol) == 1 or _FLAG.fullmatch(symbol)
    }
