"""The pages, opened in a real browser."""

import pytest
from sklearn.linear_model import Ridge

import backfold
from backfold.data.synthetic import make_regression
from backfold.report.comparison import render_comparison
from backfold.report.page import render_page

pytestmark = pytest.mark.xdist_group("browser")

OVERFLOW = "document.documentElement.scrollWidth - innerWidth"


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
            "request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request)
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


def test_a_full_report_draws_in_order_and_follows_theme_and_paper(visit, runs):
    page = visit(render_page(runs["trading"]))
    assert_every_chart_is_drawn(page, runs["trading"])
    sections = page.eval_on_selector_all("main > [id]", "all => all.map(one => one.id)")
    assert sections == ["verdict", "time", "paths", "errors", "selection", "splits", "features", "method"]
    assert page.locator("#verdict .forest").bounding_box()["y"] < 400
    assert "not a confidence interval" in page.inner_text("#figure-paths figcaption")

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
    assert 900 < printed[1] < 960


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
    # In Plotly 6.0, a chart's own buttons are links.
    assert page.locator("main :is(img, a:not(.modebar-btn), script)").count() == 0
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
