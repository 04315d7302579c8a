"""The records, runs and exports that the parts of `make benchmark` share. Each is made once."""

import dataclasses
import json
import shutil
from pathlib import Path

from benchmarks import data_sets
from benchmarks.processes import Measured, measure

FORMS = {
    "saved_model": (),
    "onnx": ("--format=onnx",),
    "int8": ("--format=onnx", "--quantize=int8"),
}


@dataclasses.dataclass(frozen=True)
class Workspace:
    data: str
    folder: str
    peer_python: str
    served: str = "ecisa"  # The set whose models are timed in each form, the service and Spark.
    teachers_rows: int | None = None  # A sample of each training split, to save hours.

    def peer(self, name: str, *arguments: object) -> Measured:
        return measure(f"benchmarks.peers.{name}", *arguments, python=self.peer_python)

    def records(self, name: str) -> str:
        return data_sets.records(name, self.data, self.folder)

    def made(self, name: str, command: str, *arguments: object) -> tuple[str, Measured]:
        """The folder that the command writes, and what that took."""
        folder, kept = f"{self.folder}/{name}", Path(self.folder, f"{name}.json")
        if not kept.exists():
            shutil.rmtree(folder, ignore_errors=True)  # A resumed run would be timed as short.
            flag = "--export_dir" if command == "export" else "--output_dir"
            measured = measure(f"bert_tf.{command}", *arguments, flag, folder)
            kept.write_text(json.dumps(dataclasses.asdict(measured)))
        return folder, Measured(**json.loads(kept.read_bytes()))

    def teacher(self, name: str) -> tuple[str, Measured]:
        records = self.records(name)
        if self.teachers_rows:
            records = data_sets.smaller(records, self.teachers_rows)
        return self.made(f"{Path(records).name}_default", "train", "--data_dir", records)

    def student(self, name: str) -> tuple[str, Measured]:
        teacher, _ = self.teacher(name)
        student = f"{Path(teacher).name.removesuffix('_default')}_student"
        return self.made(student, "distill", "--model", teacher)

    def export(self, run: str, form: str = "int8") -> str:
        return self.made(f"{Path(run).name}_{form}", "export", "--model", run, *FORMS[form])[0]
