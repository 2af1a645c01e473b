"""python -m checker FOLDER..."""

import argparse
import sys

from checker import check

parser = argparse.ArgumentParser(prog="checker", description="Recomputes runs' figures from their folders.")
parser.add_argument("folders", nargs="+", metavar="FOLDER")
failed = False
for folder in parser.parse_args().folders:
    found = check(folder)
    print(f"{folder}: {len(found)} disagreements", *found, sep="\n  ")
    failed |= bool(found)
sys.exit(failed)
