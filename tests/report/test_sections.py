"""A new module in report/sections is all that the report needs to show something more."""

import subprocess
import sys

SECTION = """
from backfold.report import sections
from backfold.report.charts import kit
from backfold.report.scores import ScoreRow

@sections.chart("added", "Time", 15, needs="rows")
def chart(run):
    panel = kit.panel([kit.line("a", [0, 1], [0, 1], kit.BLUE)], kit.axis("x"), kit.axis("y"))
    return kit.Chart("Added chart", "", [panel])

sections.table("listed", "Splits", 5)(lambda run: sections.Table("Added table", "", ["a"], [["b"]]))
sections.SCORES.add(15)(lambda summary: ScoreRow("Added score", "", summary.winner))
sections.CARDS.add(15)(lambda summary: sections.Card("Added card", "a", "b"))
sections.METHOD.add(25)(lambda run: "Added sentence.")
"""
DRAW = """
import sys
from pathlib import Path
from backfold.report import sections
from backfold.report.sections import chart_names
from backfold.report.page import render_page
from backfold.store.run_folder import read_run

sections.__path__.append("more")
run = read_run(Path("run"))
Path("page.html").write_text(render_page(run), "utf-8")
print(*chart_names(run)[:3], "sklearn" in sys.modules)
"""


def test_a_new_module_is_shown_in_order_and_the_page_needs_no_scikit_learn(runs, tmp_path):
    runs["multiclass"].save(tmp_path / "run")
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "added.py").write_text(SECTION)
    printed = subprocess.check_output([sys.executable, "-c", DRAW], cwd=tmp_path, text=True)
    assert printed.split() == ["scores", "time", "added", "False"]
    page = (tmp_path / "page.html").read_text("utf-8")
    in_order = [
        *("Honest score", "Added score", "Best candidate"),
        *("<dt>Selected", "Added card", "<dt>Decay"),
        *("Score in each period", "Added chart", "Added table", "Split map"),
        *("We used", "Added sentence.", "were purged"),
    ]
    assert sorted(in_order, key=page.index) == in_order
