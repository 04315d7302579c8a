"""From each stored format to the next. They run on reading, and the files stay as they are."""

from collections.abc import Callable
from typing import Any

Migration = Callable[[dict[str, Any]], dict[str, Any]]


def records_1_to_2(stored: dict[str, Any]) -> dict[str, Any]:
    columns = stored["columns"] and stored["columns"] | {"more_labels": []}
    return stored | {"problem_type": "single_label", "columns": columns}


def run_1_to_2(stored: dict[str, Any]) -> dict[str, Any]:
    # A run from before there were presets was plain, and the command that began it must resume it.
    before_presets = "preset" not in stored["options"]
    plain = {"preset": "plain", "bottom_rate_share": 1.0, "adversarial_size": 0.0}
    return records_1_to_2(stored) | {
        "options": plain | stored["options"] | stored["recipe"],
        "default_preset": "plain" if before_presets else "default",
        "has_unlisted_texts": False,  # Its list is either whole or empty.
    }


def export_1_to_2(stored: dict[str, Any]) -> dict[str, Any]:
    run = run_1_to_2(stored["run"])
    calibration = {name: run[name] for name in ("temperature", "dev_confidence")}
    added = {"run": run, "sha256": {}, "records_key": None, **calibration}
    return {"checks": {}} | records_1_to_2(stored) | added
