"""Words that turn a sentence's meaning round, and so must never be dropped as noise."""

_CHINESE = frozenset("不没沒无無非未别別莫勿否甭唔冇毋")
_STEMS = "ain aren couldn didn doesn don hadn hasn haven isn mustn shouldn wasn weren won wouldn"
_WORDS = "no not never neither nor none nothing nobody nowhere cannot cant without hardly barely"
_FRAGMENTS = "n t ' 't n't"  # Tokenizers cut "isn't" in several ways.
_ENGLISH = frozenset(f"{_WORDS} {_FRAGMENTS}".split()) | {
    stem + ending for stem in _STEMS.split() for ending in ("", "t", "'t")
}


def is_negation(word: str) -> bool:
    """Errs towards yes: 非常 ("very") is spared along with 并非."""
    return not _CHINESE.isdisjoint(word) or word.lower() in _ENGLISH
