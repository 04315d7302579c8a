"""How long jobs speak without printing: the caller passes a `Progress`."""

import contextlib
import logging
from collections.abc import Callable, Iterator

_log = logging.getLogger("bert_tf")

SCORE_TITLES = {
    "loss": "loss",
    "accuracy": "accuracy",
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "exact_match": "exact match",
    "mae": "MAE",
    "quadratic_kappa": "quadratic kappa",
    "pearson": "Pearson",
    "spearman": "Spearman",
    "mean_score": "mean score",
}

Advance = Callable[[int, str], None]  # Units just done, and a short status.


class Progress:
    """Sends messages to the `bert_tf` logger and shows no bars. Commands use a subclass."""

    def note(self, message: str) -> None:
        _log.info(message)

    def warn(self, message: str) -> None:
        _log.warning(message)

    @contextlib.contextmanager
    def bar(self, title: str, total: int | None, unit: str, done: int = 0) -> Iterator[Advance]:
        yield lambda count, status: None
