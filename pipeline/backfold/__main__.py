import sys

# `python -m` puts the working folder first, where a signal.py would hide Python's own.
if not sys.flags.safe_path:
    sys.path.append(sys.path.pop(0))

from backfold.cli import main

main()
