"""The report reads the checks' result classes, so it pays for whatever they import."""

import subprocess
import sys

from backfold.study.spec import CHECKS


def test_no_check_imports_scikit_learn():
    modules = ", ".join(f"backfold.checks.{name}" for name in CHECKS)
    code = f"import sys, {modules}; print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
