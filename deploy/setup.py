"""The small install: the same package, with only what `predict` and `serve` need for ONNX exports.

    pip install --no-compile ./deploy

Extras can only add requirements, hence a second build. Its metadata and version ranges are read
from ../setup.cfg. It keeps the name, so that `pip install .` replaces it with the full install.
"""

from pathlib import Path

from packaging.requirements import Requirement
from setuptools import setup
from setuptools.config.setupcfg import read_configuration

INFERENCE = {
    *("numpy", "onnxruntime"),  # The model.
    *("emoji", "google-re2", "tokenizers"),  # Cleaning and tokenizing.
    *("chardet", "pandas", "pyarrow", "python-calamine"),  # Tables.
    *("filelock", "platformdirs", "PyYAML", "tabulate", "tqdm"),  # The command line.
}

full = read_configuration(Path(__file__).resolve().parents[1] / "setup.cfg")
metadata, options = full["metadata"], full["options"]
extras = options["extras_require"]
offered = [*options["install_requires"], *extras["onnx"]]
shared = ("python_requires", "packages", "package_data", "entry_points")

setup(
    **metadata | {"version": f"{metadata['version']}+small"},
    **{key: options[key] for key in shared},
    package_dir={"bert_tf": "../bert_tf"},
    install_requires=[*(x for x in offered if Requirement(x).name in INFERENCE), *extras["serve"]],
)
