"""Public data sets by name: downloaded once, checked against their hashes, and cached."""

import os
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from bert_tf.artifacts import storage, writing
from bert_tf.errors import UsageError
from bert_tf.tables.output import csv_bytes
from bert_tf.tables.reading import open_table

BASE_ADDRESS = "https://raw.githubusercontent.com"
SPLITS = ("train", "dev", "test")
_ECISA_LABELS = {"0": "neutral", "1": "positive", "2": "negative"}
_UNKNOWN_TERMS = "No licence is known to this project. Ask the authors before use beyond research."


@dataclass(frozen=True)
class PublicDataSet:
    credit: str
    terms: str
    repository: str
    commit: str
    files: dict[str, str]  # path in the repository -> SHA-256, in the order of SPLITS


PUBLIC_DATA_SETS = {
    "waimai_10k": PublicDataSet(
        credit="Food delivery reviews from SophonPlus/ChineseNlpCorpus.",
        terms=_UNKNOWN_TERMS,
        repository="SophonPlus/ChineseNlpCorpus",
        commit="a0b781d72158bde242c0626c9e354d2b328865ff",
        files={
            "datasets/waimai_10k/waimai_10k.csv": (
                "b8b5c11c00b51578d35937fca56e03a126b45381f1ea4b22893237cb377a26fe"
            )
        },
    ),
    "chnsenticorp": PublicDataSet(
        credit="ChnSentiCorp, by Tan Songbo, in the split from ymcui/Chinese-BERT-wwm.",
        terms=_UNKNOWN_TERMS,
        repository="ymcui/Chinese-BERT-wwm",
        commit="f6410cbd89c49dee8a42a7f7d94d9cca87b431aa",
        files={
            "data/chnsenticorp/chnsenticorp.zip": (
                "79218af1c3efdfd3223569440736eac207ab6b19babd2cd73b7ffc04250700ba"
            )
        },
    ),
    "ecisa": PublicDataSet(
        credit="SMP2019-ECISA, by Shanxi University, in the cleaned split from sxu-nlp/KG-MPOA.",
        terms="Research use only.",
        repository="sxu-nlp/KG-MPOA",
        commit="561689f8ae16234f13d61c39b980cacc84236a9e",
        files={
            "clean_train_triples_小于七个三元组.txt": (
                "a6462a2baec50b6cd03eeab164336fe6925317f2d123790621c0e570559810e4"
            ),
            "clean_dev_triples_小于七个三元组.txt": (
                "056e94903996b987083c848599288364e3cc7748717d8eb33c037532cd496228"
            ),
            "clean_test_triples_小于七个三元组.txt": (
                "b1973c8ec059355c297175efde8aadc1ab4dddf5fa54c203ca2e03f7d5d03267"
            ),
        },
    ),
}


def fetch_public(name: str) -> dict[str, Path]:
    """The files of a data set, keyed by "train" and, where it has them, "dev" and "test"."""
    if name not in PUBLIC_DATA_SETS:
        raise UsageError(
            f"No public data set is named {name!r}: try {', '.join(PUBLIC_DATA_SETS)}."
        )

    data_set = PUBLIC_DATA_SETS[name]
    cache = storage.cache_folder()
    files = [_download(data_set, path, cache / name) for path in data_set.files]
    try:
        if name == "chnsenticorp":
            return _unzipped(files[0])
        if name == "ecisa":
            return {s: _ecisa_csv(file, s) for s, file in zip(SPLITS, files, strict=True)}
    except OSError as error:
        raise UsageError(f"Cannot write to {cache}: {error}. Set BERT_TF_CACHE.") from error
    return {"train": files[0]}


def _download(data_set: PublicDataSet, path: str, folder: Path) -> Path:
    import pooch

    base = (os.environ.get("BERT_TF_DATA_MIRROR") or BASE_ADDRESS).rstrip("/")
    address = f"{base}/{data_set.repository}/{data_set.commit}/{quote(path)}"
    file = folder / PurePosixPath(path).name
    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, True  # pooch prints through its own handler
    try:
        pooch.retrieve(address, f"sha256:{data_set.files[path]}", file.name, folder)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Could not fetch {address}: {error}\nSave that file as {file}, or set "
            "BERT_TF_DATA_MIRROR to a mirror or BERT_TF_CACHE to another folder."
        ) from error
    finally:
        logger.disabled = was_disabled
    return file


def _unzipped(file: Path) -> dict[str, Path]:
    with zipfile.ZipFile(file) as archive:
        members = {PurePosixPath(member).name: member for member in archive.namelist()}
        if missing := [f"{split}.tsv" for split in SPLITS if f"{split}.tsv" not in members]:
            raise UsageError(f"{file} lacks {missing[0]}. Unzip it and name its files instead.")
        return {
            split: _saved(file.with_name(f"{split}.tsv"), archive.read(members[f"{split}.tsv"]))
            for split in SPLITS
        }


def _ecisa_csv(file: Path, split: str) -> Path:
    cells = open_table(file).read().cells[["text", "label"]].replace({"label": _ECISA_LABELS})
    return _saved(file.with_name(f"{split}.csv"), csv_bytes(cells, header=True))


def _saved(path: Path, content: bytes) -> Path:
    if not path.exists() or path.read_bytes() != content:
        writing.write_bytes(str(path), content)
    return path
