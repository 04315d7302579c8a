"""Typed values as the strings that a CSV file would hold, and what a string looks like."""

import datetime
import json
import math
import re
from typing import Any

import numpy as np
import pandas as pd

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
_CODE = re.compile(
    r"(https?://|www\.)[!-~]+"
    r"|\d{1,4}[-/.年月:]\d[\d\-/.年月日时分秒:+ TZAPM]*"  # a date or a time
    r"|(?=.*\d)[A-Za-z\d_\-.@:/]+"  # an id such as train-17
)


def as_cell(value: Any) -> str:
    if isinstance(value, str):
        # Half of an emoji, cut off upstream, can be written in JSON but not in UTF-8.
        return value if value.isprintable() else value.encode(errors="ignore").decode()
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        if math.isnan(value):
            return ""
        return str(int(value)) if value.is_integer() and abs(float(value)) < 1e21 else str(value)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | dict):
        return as_cell(json.dumps(value, ensure_ascii=False, default=str))
    return str(value)


def is_number(cell: str) -> bool:
    return len(cell) < 50 and bool(_NUMBER.fullmatch(cell.strip()))


def is_code(cell: str) -> bool:
    """Whether the cell is a number, an id, a date or a link: anything but prose."""
    return is_number(cell) or (len(cell) < 500 and bool(_CODE.fullmatch(cell.strip())))


def shortened(cell: str, length: int = 30) -> str:
    return repr(cell if len(cell) <= length else cell[:length] + "…")
