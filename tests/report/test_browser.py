"""The pages, opened in a real browser."""

import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import backfold
from backfold.data.synthetic import make_regression
from backfold.report.comparison import render_comparison
from backfold.report.page import render_page

pytestmark = pytest.mark.xdist_group("browser")

OVERFLOW = "document.documentElement.scrollWidth - innerWidth"
# Whatever is cut off or sticks out of its box, and whatever lies over a chart or over the text in one.
LAYOUT_FAULTS = """() => {
  const faults = [], all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const box = (one) => one.getBoundingClientRect();
  const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
  const fault = (what, one) => faults.push([what, one.closest("[id]")?.id, one.textContent.slice(0, 40)]);
  for (const one of all(".box, .scroll, tbody td, nav > div")) {
    if (one.checkVisibility() && one.scrollWidth > one.clientWidth + 1) fault("cut", one);
  }
  for (const plot of all(".plot")) {
    for (const one of all("a, button, summary, p, h3", plot.closest("figure"))) {
      if (overlap(box(one), box(plot))) fault("covers a chart", one);
    }
    for (const one of all(".legend, .xtitle, .ytitle", plot)) {
      if (all(".nsewdrag", plot).some((area) => overlap(box(one), box(area)))) fault("covers data", one);
    }
  }
  return faults;
}"""
SMALLEST_TEXT = """() => {
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT), sizes = [];
  while (walker.nextNode()) {
    const { data, parentElement: one } = walker.currentNode;
    const size = parseFloat(getComputedStyle(one).fontSize) * one.currentCSSZoom;
    if (data.trim() && one.checkVisibility()) sizes.push(size);
  }
  return Math.min(...sizes);
}"""
A4_WIDTH, EIGHT_POINTS = (210 - 2 * 14) / 25.4 * 96, 8 / 72 * 96
slow = pytest.mark.slow


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML as a file, and fails the test on any console message, dialog or request."""
    faults, pages = [], []

    def opened(html, width=1100, **options):
        file = tmp_path / "page.html"
        file.write_text(html, "utf-8")
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        pages.append(page)
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request),
        )
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(str(fault)))
        page.goto(file.as_uri())
        if page.locator(".plot").count():
            page.wait_for_selector("html[data-drawn]")
        return page

    yield opened
    for page in pages:
        page.close()
    assert faults == []


def assert_every_chart_is_drawn(page, run):
    charts = page.eval_on_selector_all("figure:has(.plot)", "all => all.map(one => one.id)")
    assert {f"figure-{name}" for name in run.figures} == {"figure-scores", *charts}
    marks = page.eval_on_selector_all(
        ".plot", "all => all.map(one => one.querySelectorAll('.plot .point, .js-line, .hm image').length)"
    )
    assert min(marks) > 0
    assert page.evaluate(OVERFLOW) == 0
    assert page.evaluate(LAYOUT_FAULTS) == []


def resize(page, width):
    page.evaluate("delete document.documentElement.dataset.drawn")
    page.set_viewport_size({"width": width, "height": 800})
    page.wait_for_selector("html[data-drawn]")


@pytest.mark.parametrize(
    ("case", "title", "leading", "said"),
    [
        ("profitable", "shows skill", ["paths", "time"], "Its deepest drawdown was"),
        pytest.param("skill", "shows skill", ["outcomes", "time"], "Mean MAE per split", marks=slow),
        pytest.param(
            "no_evidence", "No evidence", ["outcomes", "time"], "largest distance is 1.00", marks=slow
        ),
        pytest.param("marked_up", "A leak", ["audit", "paths", "time"], "overrides the verdict", marks=slow),
        pytest.param("decay", "faded", ["outcomes", "time"], "Trend", marks=slow),
        pytest.param("failed", "No evidence", ["outcomes", "time"], "Expected n_neighbors", marks=slow),
        pytest.param("sealed", "shows skill", ["outcomes", "time"], "The sealed period, from", marks=slow),
        pytest.param(
            "unscored", "Not clearly better", ["precision_recall", "classes", "time"], "No score", marks=slow
        ),
    ],
)
def test_each_outcome_reads_on_a_desktop_a_phone_and_paper(visit, runs, case, title, leading, said):
    page = visit(render_page(runs[case]))
    assert title in page.inner_text("h1")
    first = page.eval_on_selector_all("section", "all => all[0].id")
    ids = page.eval_on_selector_all(f"#{first} figure", "all => all.map(one => one.id)")
    assert ids == [f"figure-{name}" for name in leading]
    assert said in " ".join(page.locator("section").all_text_contents())
    assert page.locator("figure:not(:has(a[download])), figure:has(.plot):not(:has(details td))").count() == 0
    assert_every_chart_is_drawn(page, runs[case])

    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    resize(page, 390)
    assert_every_chart_is_drawn(page, runs[case])

    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = false)")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert page.evaluate(SMALLEST_TEXT) >= EIGHT_POINTS
    assert page.evaluate(LAYOUT_FAULTS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= A4_WIDTH
    assert page.locator("details:not([open])").count() == 0


def test_the_keyboard_alone_reaches_the_values_the_downloads_and_the_whole_ranking(visit, runs):
    run = runs["skill"]
    page = visit(render_page(run), 390)

    def downloaded(selector):
        page.focus(selector)
        with page.expect_download() as started:
            page.keyboard.press("Enter")
        return started.value

    file = downloaded("#figure-time a[download]")
    table, saved = pd.read_csv(file.path(), parse_dates=["From", "To"]), run.tables["chronology"]
    assert file.suggested_filename == "time.csv"
    assert table["To"].tolist() == saved["end"].tolist()
    assert table[["MAE", "95% low"]].to_numpy() == pytest.approx(-saved[["value", "high"]].to_numpy(), 1e-12)
    assert downloaded("#figure-time .save").path().read_text("utf-8").startswith("<svg")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    listed = page.locator("#figure-time details td:nth-child(5)").all_inner_texts()
    assert list(map(float, listed)) == pytest.approx(table["MAE"].tolist(), abs=1e-3)

    assert page.locator("#figure-ranking tbody tr:visible").count() == 10
    page.press("#figure-ranking .more", "Enter")
    assert page.locator("#figure-ranking tbody tr:visible").count() == 30
    ranking = pd.read_csv(downloaded("#figure-ranking a[download]").path()).sort_values("#")
    assert ranking["Mean MAE per split"].tolist() == pytest.approx((-run.candidates["mean"]).tolist(), 1e-12)
    assert page.evaluate(LAYOUT_FAULTS) == []


def test_a_full_report_draws_in_order_and_follows_theme_and_paper(visit, runs):
    page = visit(render_page(runs["trading"]))
    assert_every_chart_is_drawn(page, runs["trading"])
    sections = page.eval_on_selector_all("main > [id]", "all => all.map(one => one.id)")
    assert sections == [
        "verdict",
        "evidence",
        "paths",
        "time",
        "errors",
        "selection",
        "splits",
        "features",
        "method",
    ]
    assert page.locator("#verdict .forest").bounding_box()["y"] < 500
    assert "not a confidence interval" in page.inner_text("#figure-paths .caption")

    paper = "getComputedStyle(document.querySelector('.main-svg')).backgroundColor"
    card = "getComputedStyle(document.querySelector('.box')).backgroundColor"
    light = page.evaluate(paper)
    page.click("#theme")
    page.wait_for_selector("html[data-drawn]")
    assert page.evaluate(paper) == page.evaluate(card) != light

    printed = page.evaluate(
        f"dispatchEvent(new Event('beforeprint')), [{paper}, document.querySelector('.main-svg').clientWidth]"
    )
    assert printed[0] == light
    assert 600 < printed[1] < A4_WIDTH


@pytest.mark.parametrize("case", ["multiclass", "undefined"])
def test_other_studies_draw_on_a_dark_phone(visit, runs, case):
    assert_every_chart_is_drawn(visit(render_page(runs[case]), 360, color_scheme="dark"), runs[case])


def test_the_ranking_sorts_by_number_and_keeps_failures_last(visit, runs):
    page = visit(render_page(runs["failed"]))

    def sorted_by(column):
        page.locator("#figure-ranking th button").nth(column).click()
        return [int(text) for text in page.locator("#figure-ranking td:last-child").all_inner_texts()]

    by_score = runs["failed"].candidates.dropna(subset="mean").sort_values("mean")["candidate"].tolist()
    assert sorted_by(2) == [*by_score, 1, 3]
    assert sorted_by(2) == [*reversed(by_score), 1, 3]
    assert sorted_by(1) == [0, 2, 1, 3]
    assert page.locator("#figure-failures tbody tr").count() == 1
    assert "Expected n_neighbors" in page.inner_text("#figure-failures")


def test_markup_in_names_is_shown_as_text(visit, runs, markup):
    long, short = markup
    page = visit(render_page(runs["marked_up"]), 360)
    assert_every_chart_is_drawn(page, runs["marked_up"])
    assert page.locator("main :is(img, a:not([download]), script)").count() == 0
    for place in (".study", ".reasons", "#figure-ranking", "#figure-failures", "#figure-audit", ".record"):
        assert long in page.text_content(place)
    for chart in ("drift", "importance", "entities", "parameters"):
        assert short in page.locator(f"#figure-{chart} svg text").all_text_contents()
    page.locator("#figure-entities .point").first.hover(force=True)
    assert page.text_content("#figure-entities .hovertext").startswith(markup)


def test_the_notebook_view_leaves_the_rest_of_the_page_alone(visit, runs, markup):
    page = visit(f"<!doctype html><meta charset=utf-8><p id=own>text</p>{runs['marked_up']._repr_html_()}")
    assert page.inner_text("h1") == "A leak is suspected"
    assert page.text_content(".study") == markup[0]
    assert page.locator("script, img, a").count() == 0
    assert page.evaluate("getComputedStyle(own).marginTop") == "16px"


def test_the_comparison_puts_each_scheme_on_one_scale(visit, markup):
    study = {
        "name": markup[0],
        "data": {"time": "time", "target": "y", "horizon": 1},
        "models": {markup[0]: {"estimator": Ridge()}},
        "store": None,
    }
    table = backfold.Study(study, make_regression(300, signal=0.4)).compare(workers=0)
    page = visit(render_comparison(table))
    assert page.locator("[role=rowheader] b").all_inner_texts() == table["scheme"].tolist()
    assert page.text_content(".scope") == markup[0]
    boxes = [bar.bounding_box() for bar in page.locator(".bar").all()]
    pixels = [box["width"] for box in boxes] / (table["high"] - table["low"])
    assert pixels.tolist() == pytest.approx([pixels[0]] * len(table), rel=0.02)
