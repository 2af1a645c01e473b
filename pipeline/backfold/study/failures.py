"""Words the errors that the user's code raises."""

import traceback
from pathlib import Path
from typing import Any

from backfold.study.secrets import hide_in_text
from backfold.usercode.modules import public_name


def failure_text(function: Any, error: BaseException) -> str:
    """Such as "failed at costs.py, line 3: KeyError: 'rate'"."""
    file, location = getattr(getattr(function, "__code__", None), "co_filename", ""), ""
    if lines := [line.lineno for line in traceback.extract_tb(error.__traceback__) if line.filename == file]:
        # Code that was sent to a worker has lost its file's name.
        location = f" at {'' if file == '<dynamic-code>' else f'{Path(file).name}, '}line {lines[-1]}"
    return f"failed{location}: {hide_in_text(public_name(f'{type(error).__name__}: {error}'))}"


def one_line(error: BaseException, most: int = 400) -> str:
    """Its type, and the start of its message."""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:most]}"
