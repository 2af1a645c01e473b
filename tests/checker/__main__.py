"""python -m checker FOLDER..."""

import argparse
import sys
from pathlib import Path

from checker import check, diff

parser = argparse.ArgumentParser(prog="checker", description="Recomputes runs' figures from their folders.")
parser.add_argument("folders", nargs="+", metavar="FOLDER")
failed = False
for folder in parser.parse_args().folders:
    found = check(folder) if Path(folder, "summary.json").exists() else []
    if Path(folder, "diff.json").exists():
        found += diff.check(folder)
    elif not Path(folder, "summary.json").exists():
        parser.error(f"{folder} holds neither a run nor a diff")
    print(f"{folder}: {len(found)} disagreements", *found, sep="\n  ")
    failed |= bool(found)
sys.exit(failed)
