"""Options of tuning and of the baselines."""

import dataclasses

from bert_tf.options.base import Options, flag


@dataclasses.dataclass(frozen=True, kw_only=True)
class TuneOptions(Options):
    data_dir: str = flag("records from `bert-tf prepare`", path=True)
    output_dir: str = flag("folder of the search", path=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class BaselineOptions(Options):
    data_dir: str = flag("records from `bert-tf prepare`", path=True)
