"""Options of `serve`."""

import dataclasses
import ipaddress
import os
import re

from bert_tf.errors import UsageError
from bert_tf.options.base import POSITIVE, PROBABILITY, Rule, flag
from bert_tf.options.predict import MIN_CONFIDENCE_HELP, ModelOptions

API_KEY_VARIABLE = "BERT_TF_API_KEY"

_PORT: Rule = (lambda value: 0 <= value < 2**16, "from 0 to 65535")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ServeOptions(ModelOptions):
    host: str = flag("the address to listen on", "127.0.0.1")
    port: int = flag("0 takes any free port", 5000, _PORT)
    min_confidence: float | None = flag(MIN_CONFIDENCE_HELP, None, PROBABILITY)
    api_key: str | None = flag(
        f"callers must send this key. Prefer ${API_KEY_VARIABLE}: `ps` shows flags", None
    )
    allow_anonymous: bool = flag("answer other machines and websites without a key", False)
    max_body_bytes: int = flag("a larger request gets 413", 4 * 2**20, POSITIVE)
    max_batch_size: int = flag("a request with more texts gets 413", 1000, POSITIVE)
    max_queued_texts: int = flag("past this many unanswered, requests get 503", 4000, POSITIVE)
    client_timeout: float = flag("seconds that a client has to send a request", 30.0, POSITIVE)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.api_key is None:
            object.__setattr__(self, "api_key", os.environ.get(API_KEY_VARIABLE))
        # An empty key is most often a secret that failed to arrive, so it does not mean "no key".
        if self.api_key is not None and not re.fullmatch("[!-~]+", self.api_key):
            raise UsageError(
                f"The key in --api_key or {API_KEY_VARIABLE} must be ASCII without spaces, and not "
                "empty. Make one with: openssl rand -hex 24"
            )
        if self.api_key and self.allow_anonymous:
            raise UsageError(f"Leave out --allow_anonymous, or --api_key and {API_KEY_VARIABLE}.")
        if self.local_only and not is_loopback(self.host):
            raise UsageError(
                f"--host {self.host} lets other machines use the model. Set a key in "
                f"{API_KEY_VARIABLE}, or add --allow_anonymous if the network is trusted."
            )
        if self.max_batch_size > self.max_queued_texts:
            raise UsageError(
                f"--max_queued_texts must be at least --max_batch_size ({self.max_batch_size}), "
                "or the largest requests could never be answered."
            )

    @property
    def local_only(self) -> bool:
        return not (self.api_key or self.allow_anonymous)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
