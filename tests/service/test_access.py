"""Who may call, and the options that decide it."""

import pytest

from bert_tf.errors import UsageError
from bert_tf.options.serve import API_KEY_VARIABLE, ServeOptions

BODY = {"text": "好"}


def test_a_key_from_the_environment_guards_all_but_the_page_and_probes(serve, monkeypatch):
    monkeypatch.setenv(API_KEY_VARIABLE, "right-key")
    client = serve()
    for header in (b"Bearer", b"Bearer right-ke", b"Bearer right-key2", b"Bearer \xff"):
        reply = client.post("/predict", json=BODY, headers={"Authorization": header})
        assert (reply.status_code, list(reply.json())) == (401, ["error"])
    assert client.post("/explain", json=BODY).status_code == 401
    assert {client.get(path).status_code for path in ("/model", "/metrics")} == {401}
    assert {client.get(path).status_code for path in ("/", "/health", "/ready")} == {200}
    allowed = client.post("/predict", json=BODY, headers={"Authorization": "Bearer right-key"})
    assert allowed.status_code == 200


def test_without_a_key_other_websites_cannot_call_through_a_browser(serve):
    local, anonymous = serve(), serve(allow_anonymous=True)
    for headers, status in [
        ({"Origin": "https://site.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "site.example:5000"}, 403),
        ({"Host": "["}, 400),
        ({"Host": "localhost:5000", "Origin": "http://localhost:5000"}, 200),
        ({"Host": "[::1]:5000"}, 200),
    ]:
        assert local.post("/predict", json=BODY, headers=headers).status_code == status, headers
    proxied = anonymous.post("/predict", json=BODY, headers={"Host": "site.example"})
    assert proxied.status_code == 200


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"host": "0.0.0.0"}, "--allow_anonymous"),
        ({"host": ""}, "--allow_anonymous"),
        ({"api_key": ""}, "not empty"),
        ({"api_key": "secret 密钥"}, "ASCII"),
        ({"api_key": "secret", "allow_anonymous": True}, "Leave out"),
        ({"port": 70_000}, "--port"),
        ({"max_queued_texts": 10}, "--max_batch_size"),
    ],
)
def test_unsafe_or_unworkable_service_options_are_refused(flags, words):
    with pytest.raises(UsageError, match=words) as refusal:
        ServeOptions(model="run", **flags)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("flags", [{"api_key": "key"}, {"allow_anonymous": True}])
def test_a_key_or_consent_permits_an_outward_host(flags):
    assert not ServeOptions(model="run", host="0.0.0.0", **flags).local_only
