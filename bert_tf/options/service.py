"""Options of the HTTP service."""

import dataclasses

from bert_tf.options.base import flag
from bert_tf.options.using import ModelOptions


@dataclasses.dataclass(frozen=True, kw_only=True)
class ServeOptions(ModelOptions):
    host: str = flag("the address to listen on", "127.0.0.1")
    port: int = flag("the port", 5000)
