"""Fills the report's template, in Chinese or English."""

import importlib.resources
import os
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import yaml

from bert_tf.analysis.report.charts import matrix_labels, reliability_chart, training_charts
from bert_tf.analysis.report.mistakes import Quote
from bert_tf.analysis.slices import Slice
from bert_tf.artifacts.stored_model import StoredModel

_PACKAGE = "bert_tf.analysis.report"
_LANGUAGE_SAMPLE = 1000


def language_of(texts: pd.Series) -> str:
    """Chinese if a third of the texts hold a Chinese character."""
    sample = texts[:: len(texts) // _LANGUAGE_SAMPLE + 1]
    return "zh" if sample.str.contains("[\u4e00-\u9fff]").mean() >= 1 / 3 else "en"


def read_words(language: str) -> dict[str, str]:
    file = importlib.resources.files(_PACKAGE) / "templates" / f"{language}.yaml"
    return yaml.load(file.read_bytes(), yaml.BaseLoader)


def render_report(
    metrics: Mapping[str, Any],
    slices: Mapping[str, list[Slice]],
    quotes: Sequence[Quote],
    model: StoredModel,
    language: str,
) -> bytes:
    """`metrics` is metrics.json."""
    words = read_words(language)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(_PACKAGE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # Sentences are filled as plain text and escaped whole, so a label can never become markup.
    environment.globals["t"] = lambda key, /, **values: words[key].format(**values)
    environment.filters |= {"percent": "{:.1%}".format, "grouped": "{:,}".format}
    environment.filters["short_name"] = _short_name
    confusion = np.array(metrics["confusion_matrix"])
    page = environment.get_template("report.html").render(
        language=language,
        m=metrics,
        record=model.record,
        slices=slices,
        quotes=quotes,
        mistake_count=int(confusion.sum() - confusion.trace()),
        confusions=_commonest_confusions(confusion, metrics["labels"]),
        matrix_labels=matrix_labels(confusion),
        reliability=reliability_chart(metrics["calibration"]["bins"]),
        training=training_charts(model.metadata),
    )
    return page.encode(errors="replace")


def _short_name(path: str) -> str:
    """The last part of a path; for an export, with the folder that holds the version."""
    parent, name = os.path.split(os.path.abspath(path))
    return f"{os.path.basename(parent)}/{name}" if name.isdigit() else name


def _commonest_confusions(confusion: np.ndarray, labels: Sequence[str]) -> list[dict[str, Any]]:
    wrong = confusion - np.diag(confusion.diagonal())
    cells = np.unravel_index(np.argsort(-wrong, axis=None, kind="stable")[:5], wrong.shape)
    return [
        {"label": labels[true], "answer": labels[answer], "count": int(wrong[true, answer])}
        for true, answer in zip(*cells, strict=True)
        if wrong[true, answer]
    ]
