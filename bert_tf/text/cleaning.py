"""The cleaning rules, as data: remove markup, and spell out what the vocabulary cannot read.

Patterns are RE2's, and none matches the empty string. Stored records and models depend on every
detail, so a new behaviour needs a new mode.

`tokenizer.json` has neither branches nor groups in a replacement, but unlike RE2 it can look ahead
and behind. So a rule that needs either is `restated` for that file.
"""

import dataclasses
import html.entities
import re
import sys
import unicodedata
from collections.abc import Mapping

from bert_tf.text.characters import ACCENTS, ASCII_SYMBOLS, CharacterSet, spans_of
from bert_tf.text.vocabulary import Vocabulary

# Cleaning first removes this control character, so that rules and engines can mark places with it.
MARK = "\x1f"


@dataclasses.dataclass(frozen=True)
class Replace:
    """Replaces each match. The replacement may name groups, as in \\1."""

    pattern: str
    replacement: str
    restated: tuple["Replace", ...] = ()


@dataclasses.dataclass(frozen=True)
class LookUp:
    """Replaces each match that the table of replacements holds."""

    pattern: str


@dataclasses.dataclass(frozen=True)
class DecodeNumber:
    """Replaces each numbered entity with its character.

    Numbers below 32 give a space, and those that are no character give U+FFFD.
    """

    pattern: str


@dataclasses.dataclass(frozen=True)
class Blank:
    """Replaces each run of these characters with a space."""

    characters: CharacterSet


@dataclasses.dataclass(frozen=True)
class AfterLast:
    """Applies a rule to what follows the last match, or to the whole text if there is none."""

    pattern: str
    rule: Replace

    @property
    def head(self) -> str:
        """Matches the part that is left alone."""
        return f"(?s)^.*(?:{self.pattern})"


@dataclasses.dataclass(frozen=True)
class Branch:
    """Applies some rules to the texts that hold a match, and others to the rest."""

    pattern: str
    then: tuple["Rule", ...]
    otherwise: tuple["Rule", ...]
    restated: tuple["Rule", ...]


Rule = Replace | LookUp | DecodeNumber | Blank | AfterLast | Branch

# Real tag names and name=value attributes only, so that "a<b 且 c>d" and "<红楼>" stay.
_TAG_NAMES = (
    "a|abbr|article|aside|audio|b|big|blockquote|body|br|button|center|code|dd|del|div|dl|dt|em|"
    "embed|figcaption|figure|font|footer|form|h[1-6]|head|header|hr|html|i|iframe|img|input|ins|"
    "label|li|link|mark|meta|nav|o:p|ol|p|pre|s|section|small|source|span|strike|strong|sub|sup|"
    "table|tbody|td|tfoot|th|thead|title|tr|u|ul|video|wbr"
)
_ATTRIBUTE = r"""\s+[a-z][-\w:]*\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s"'<>]+)"""
_BARE_ATTRIBUTE = r"\s+(?:controls|autoplay|hidden|disabled|checked|nowrap|allowfullscreen|alt)"
_BLOCKS = (("!--", "-->"), (r"script\b", "</script>"), (r"style\b", "</style>"))
_MARKUP = Replace(
    "(?is)"
    + "".join(f"<{opener}.*?{closer}|" for opener, closer in _BLOCKS)
    + rf"<!doctype[^<>]*>|</?(?:{_TAG_NAMES})(?:{_ATTRIBUTE}|{_BARE_ATTRIBUTE})*\s*/?>",
    " ",
)
# From each opener that nothing closes, RE2 would read to the end of the text: quadratic time in
# all. Such an opener is ordinary text, so a mark can hide it while the markup is removed.
_HIDE_UNCLOSED = tuple(
    AfterLast(f"(?i){closer}", Replace(f"(?i)<({opener})", rf"<{MARK}\1"))
    for opener, closer in _BLOCKS
)
_ANY_OPENER = "(?i)" + "|".join(f"<{opener}" for opener, _ in _BLOCKS)
_UNMARK = Replace(MARK, "")

NAMED_ENTITY = LookUp("&[A-Za-z][A-Za-z0-9]{1,31};")
_ENTITIES = (
    Replace("&(?:amp;)+", "&"),  # Often escaped twice.
    NAMED_ENTITY,
    DecodeNumber("&#(?:[0-9]{1,7}|[xX][0-9a-fA-F]{1,6});"),
)
_BASIC = (
    _UNMARK,
    # These two branches only spare most texts the passes that could not change them.
    Branch("&", _ENTITIES, (), restated=_ENTITIES),
    Branch(_ANY_OPENER, (*_HIDE_UNCLOSED, _MARKUP, _UNMARK), (_MARKUP,), restated=(_MARKUP,)),
    # ASCII only: Chinese text follows an address without a space.
    Replace(r"(?i)(?:https?://|\bwww\.[a-z0-9])[-\w.~:/?#@&+=%]*", " "),
)

_NAME = r"[-_·0-9A-Za-z\x{4E00}-\x{9FFF}]{1,30}"
_REPOST = r"//\s*@"
_NO_COMMENT = r"[\s.。]*(?:转发微博|轉發微博|(?i:repost))?[\s.。]*"
_WHOLE_CHAIN = Replace(f"(?s){_REPOST}.*", "")
# A repost without a comment has only the chain to go by.
_REPOSTS = Branch(
    f"^{_NO_COMMENT}{_REPOST}",
    then=(Replace(_REPOST, " @"),),
    otherwise=(_WHOLE_CHAIN,),
    restated=(
        Replace(f"(?s)(?={_REPOST})(?<=^{_NO_COMMENT}(?:{_REPOST}.*)?){_REPOST}", " @"),
        _WHOLE_CHAIN,
    ),
)
# Not in an e-mail address, nor where no space shows where the name ends and the post goes on.
_MENTIONS = Replace(
    rf"(^|[^A-Za-z0-9])(?:@{_NAME})+($|[\s)）])",
    r"\1 \2",
    restated=(Replace(rf"(?<![A-Za-z0-9])(?:@{_NAME})+(?=$|[\s)）])", " "),),
)
_AT_SIGNS = Replace("(^|[^A-Za-z0-9])@", r"\1 ", restated=(Replace("(?<![A-Za-z0-9])@", " "),))
_TOPIC, _TOPIC_END = r"[^#\n]{1,64}?", r"(?:\[超话\])?#"
_TOPICS = Replace(
    f"#({_TOPIC}){_TOPIC_END}",
    r" \1 ",
    restated=(
        Replace(rf"#{_TOPIC}\K{_TOPIC_END}", MARK),
        Replace(rf"#(?=[^#\n{MARK}]{{1,64}}{MARK})|{MARK}", " "),
    ),
)
_WEIBO = (
    _REPOSTS,
    Replace(f"(?:回复)?@{_NAME}[:：]", " "),
    _MENTIONS,
    _MENTIONS,  # Again, since neighbouring matches share a space.
    _AT_SIGNS,
    _TOPICS,
    Replace(r"(?:\.\.\.|…|\?)*\s*(?:展开全文|收起全文)[cd]?\s*$", ""),
    Replace("[O¡]网页链接", " "),
)
_STRICT = Blank(CharacterSet(("P", "Nd"), ASCII_SYMBOLS))

FLAG_LETTER = "[🇦-🇿]"
FLAG = FLAG_LETTER + "{2}"
_PLAIN_PUNCTUATION = {'"': "“”„‟〝〞〟", "'": "‘’‚‛`′", "-": "—–―‒‐‑−", "...": "…⋯"}
_SKIN_TONES = "🏻🏼🏽🏾🏿"


def cleaning_rules(mode: str, replacements: Mapping[str, str]) -> tuple[Rule, ...]:
    """The rules of a mode, in the order in which they apply."""
    singles = spans_of(source for source in replacements if len(source) == 1)
    lacking = LookUp(f"{FLAG}|{CharacterSet(spans=singles).pattern}" if singles else FLAG)
    modes: dict[str, tuple[Rule, ...]] = {
        "none": (),
        "basic": (*_BASIC, lacking),
        "weibo": (*_BASIC, *_WEIBO, lacking),
        "strict": (*_BASIC, *_WEIBO, lacking, _STRICT),
    }
    return modes[mode]


def build_replacements(vocabulary: Vocabulary, lower_case: bool) -> dict[str, str]:
    """What to put in place of HTML entities and of characters that the vocabulary lacks.

    The table is built once and stored with the records, so a newer `emoji` package cannot change
    what a trained model sees.
    """
    entities = {f"&{name}": text for name, text in html.entities.html5.items() if name[-1] == ";"}
    if vocabulary.spells_any_character:
        return entities
    return _lacking_characters(vocabulary, lower_case) | entities


def _lacking_characters(vocabulary: Vocabulary, lower_case: bool) -> dict[str, str]:
    def known(character: str) -> bool:
        if lower_case:
            parts = unicodedata.normalize("NFD", character.lower())
            character = "".join(part for part in parts if part not in ACCENTS)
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
        if len(symbol) == 1 or re.fullmatch(FLAG, symbol)
    }
