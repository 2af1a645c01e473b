"""Writes the example studies."""

from pathlib import Path

import pandas as pd
from arch.data import nasdaq, sp500

from backfold.errors import InputError
from backfold.store.run_folder import check_writable


def write_demo(folder: Path, name: str) -> Path:
    """Writes a study, its features and its prices, and returns the study's path. It replaces no file."""
    example = Path(__file__).with_name("examples") / name
    files = {file: (example / file).read_bytes() for file in ("study.yaml", "features.py")}
    both = pd.concat({"S&P 500": sp500.load(), "NASDAQ": nasdaq.load()}, names=["index", "date"])
    prices = both.rename(columns=str.lower).reset_index()[["date", "index", "high", "low", "close"]]
    files["prices.csv"] = prices.to_csv(index=False).encode()
    check_writable(folder)
    for file, content in files.items():
        if (path := folder / file).exists() and not (path.is_file() and path.read_bytes() == content):
            raise InputError(
                f"{path} exists and is not this demo's. Choose another --out, "
                "or run a study that you have changed with `backfold run`."
            )
    folder.mkdir(parents=True, exist_ok=True)
    for file, content in files.items():
        (folder / file).write_bytes(content)
    return folder / "study.yaml"
