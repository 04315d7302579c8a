"""Replies, their description and the metrics, for each kind of target."""

from typing import NamedTuple

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

from bert_tf.artifacts.several_columns import SeveralColumns
from bert_tf.artifacts.tags import Tags
from bert_tf.artifacts.target import Ordinal, Regression, SingleLabel, Target
from bert_tf.errors import UsageError


class Case(NamedTuple):
    target: Target
    outputs: list[float]  # Powers of two, which float32 holds exactly.
    reply: dict
    counted: list[str]
    explained: dict[str | None, tuple[str, float | None]]  # By the label that is asked about.


CLASS = {"sentiment": "好", "confidence": 0.75, "probabilities": {"差": 0.25, "好": 0.75}}
STARS = {
    "sentiment": "3",
    "confidence": 0.25,
    "probabilities": {"1": 0.375, "3": 0.25, "5": 0.375},
    "expected_value": 3.0,
}
TAGS = {
    "sentiment": "价格|物流",
    "confidence": pytest.approx(0.75 * 0.75 * 0.875),
    "probabilities": {"价格": 0.75, "包装": 0.25, "物流": 0.875},
    "tags": ["价格", "物流"],
}
CASES = {
    "one label": Case(
        SingleLabel(("差", "好")),
        [0.25, 0.75],
        CLASS,
        ["好"],
        {"": ("好", 0.75), "差": ("差", 0.25)},
    ),
    "ordered": Case(
        Ordinal(("1", "3", "5")), [0.375, 0.25, 0.375], STARS, ["3"], {None: ("3", 0.25)}
    ),
    "tags": Case(
        Tags(("价格", "包装", "物流")),
        [0.75, 0.25, 0.875],
        TAGS,
        ["价格", "物流"],
        {None: ("物流", 0.875), "包装": ("包装", 0.25)},
    ),
    "no tag": Case(
        Tags(("价格",), may_have_none=True),
        [0.25],
        {
            "sentiment": "",
            "confidence": pytest.approx(0.75),
            "probabilities": {"价格": 0.25},
            "tags": [],
        },
        [],
        {None: ("价格", 0.25)},
    ),
    "number": Case(Regression(), [-2.5], {"predicted_value": -2.5}, [], {None: ("-2.5", None)}),
    "columns": Case(
        SeveralColumns.of(
            [
                SingleLabel(("差", "好"), column="mood"),
                Ordinal(("1", "3", "5"), column="stars"),
                Tags(("价格", "包装", "物流"), column="topics"),
            ]
        ),
        [0.25, 0.75, 0.375, 0.25, 0.375, 0.75, 0.25, 0.875],
        {"columns": {"mood": CLASS, "stars": STARS, "topics": TAGS}},
        ["mood=好", "stars=3", "topics=价格", "topics=物流"],
        {None: ("mood=好", 0.75), "stars": ("stars=3", 0.25), "topics=包装": ("topics=包装", 0.25)},
    ),
    "columns of numbers": Case(
        SeveralColumns.of([Regression(column="low"), Regression(column="high")]),
        [1.5, 8],
        {"columns": {"low": {"predicted_value": 1.5}, "high": {"predicted_value": 8}}},
        [],
        {"high": ("high=8", None)},
    ),
}


def nulls(reply):
    if "columns" in reply:
        return {"columns": {name: nulls(own) for name, own in reply["columns"].items()}}
    return dict.fromkeys(reply)


class Described:
    """A client whose every request and reply must fit the OpenAPI description, field for field."""

    def __init__(self, client):
        self.client, self.description = client, client.get("/openapi.json").json()
        for schema in self.description["components"]["schemas"].values():
            schema["additionalProperties"] = False

    def __call__(self, path, status=200, **body):
        method = "post" if body else "get"
        operation = self.description["paths"][path][method]
        reply = self.client.request(method, path, json=body or None)
        assert reply.status_code == status, reply.text
        self.check(reply.json(), operation["responses"]["200" if status == 200 else "default"])
        if body:
            self.check(body, operation["requestBody"])
        return reply.json()

    def check(self, value, part):
        schema = part["content"]["application/json"]["schema"]
        whole = schema | {"components": self.description["components"]}
        jsonschema.Draft202012Validator(whole).validate(value)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_each_kind_is_answered_explained_counted_and_described(serve, stand_in, case):
    client = serve(stand_in(case.target, case.outputs))
    call = Described(client)
    assert call("/predict", text="好") == case.reply

    # What cleaning empties has no answer, and holds up no other.
    batch = call("/predict", texts=["http://t.cn/abc", "好", "<br>\u200b"])
    assert batch == {"predictions": [nulls(case.reply), case.reply, nulls(case.reply)]}
    assert "cleaning" in call("/predict", 400, text="<br>")["error"]

    for label, expected in case.explained.items():
        reply = call("/explain", text="好", label=label)
        assert (reply["sentiment"], reply["confidence"]) == expected
    for wrong in ("secret", "stars=secret", "high=secret"):
        error = call("/explain", 400, text="好", label=wrong)["error"]
        assert '"label"' in error and "secret" not in error

    facts = call("/model")
    assert facts["problem_type"] == case.target.problem_type
    assert [column["name"] for column in facts["columns"]] == list(case.reply.get("columns", ()))

    counts = {
        sample.labels["label"]: sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
        if sample.name == "bert_tf_predictions_total"
    }
    assert counts == dict.fromkeys(case.counted, 2)


@pytest.mark.parametrize(("minimum", "doubtful"), [(0.2, False), (0.3, True)])
def test_several_columns_need_review_once_if_any_is_doubtful(serve, stand_in, minimum, doubtful):
    case = CASES["columns"]
    call = Described(serve(stand_in(case.target, case.outputs), min_confidence=minimum))
    assert call("/predict", texts=["好", "<br>"])["predictions"] == [
        case.reply | {"needs_review": doubtful},
        nulls(case.reply) | {"needs_review": True},
    ]


@pytest.mark.parametrize("kind", ["number", "columns of numbers"])
def test_a_minimum_confidence_for_a_number_is_refused_at_the_start(serve, stand_in, kind):
    with pytest.raises(UsageError, match="Leave out --min_confidence"):
        serve(stand_in(CASES[kind].target, CASES[kind].outputs), min_confidence=0.5)
