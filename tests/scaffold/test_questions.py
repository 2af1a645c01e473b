"""What `init` asks on a terminal, and what it refuses off one."""

import os
import select
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from backfold.cli import app
from backfold.errors import InputError
from backfold.study.loading import load_study


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(*words):
    CliRunner().invoke(app, ["init", *words], catch_exceptions=False)
    study = load_study(Path("study.yaml"))
    Path("study.yaml").unlink()
    return study


def offered(*words):
    """The words after `backfold init` of each command in the refusal."""
    with pytest.raises(InputError, match="Run the command") as refusal:
        init(*words)
    lines = str(refusal.value).splitlines()
    return [shlex.split(line)[2:] for line in lines if line.startswith("  backfold init ")]


def job(study):
    label = study.data.label
    return label.kind if label else "given", study.data.cleared, study.trading is not None


def test_one_refusal_has_a_command_for_each_reading(sales):
    sales.rename(columns={"promo": "promo, $big", "sales": "it's sold"}).to_csv("my sales.csv", index=False)
    commands = offered("my sales.csv", "--target", "it's sold", "--horizon", "7")
    assert [job(init(*words)) for words in commands] == [
        ("forward_value", (), False),
        ("forward_value", ("promo, $big_ahead",), False),
        ("forward_return", (), True),
        ("given", (), False),
    ]


@pytest.mark.parametrize(
    "options", ["", "--horizon 0", "--target sales", "--horizon 2 --price", "--label given"]
)
def test_every_offered_command_writes_a_study(sales, options):
    sales.to_csv("sales.csv", index=False)
    studies = [init(*words).data for words in offered("sales.csv", *options.split())]
    assert "sales" in {data.label.column if data.label else data.target for data in studies}


@pytest.mark.parametrize("columns", [["<DATE>", "<CLOSE>"], ["<DATE>", "<HIGH>", "<LOW>", "<CLOSE>"]])
def test_closing_prices_have_one_reading_and_are_traded_on_request(bars, columns):
    bars[columns].to_csv("prices.csv", index=False)
    study = init("prices.csv", "--horizon", "5")
    assert (study.data.label.column, job(study)) == ("<CLOSE>", ("forward_return", (), False))
    assert init("prices.csv", "--horizon", "5", "--price").trading.price == "<CLOSE>"
    assert all("--horizon" in words for words in offered("prices.csv"))


def test_a_table_of_prices_is_offered_as_a_panel(bars):
    close = bars["<CLOSE>"]
    bars[["<DATE>"]].assign(a=close, b=close.to_numpy()[::-1]).to_csv("wide.csv", index=False)
    study = init(*offered("wide.csv", "--horizon", "5")[1])
    assert (study.data.entity, job(study)) == ("series", ("forward_return", (), True))


def test_a_series_that_wanders_is_not_taken_for_a_price(bars):
    bars[["<DATE>"]].assign(temperature=bars["<CLOSE>"]).to_csv("machine.csv", index=False)
    assert job(init("machine.csv", "--horizon", "5")) == ("forward_value", (), False)


def test_a_close_is_never_predicted_from_its_own_high_and_low(bars):
    noise = np.random.default_rng(1).random((2, len(bars)))
    bars.assign(news=noise[0], copy=bars["<CLOSE>"] + 0.1 * noise[1]).to_csv("bars.csv", index=False)
    close = ["bars.csv", "--target", "<CLOSE>", "--horizon"]
    assert all(init(*words).data.label for words in offered(*close, "5"))
    study = init(*close, "0", "--known", "all")
    assert study.data.features == ("news",)
    assert "last_value" in [baseline.name for baseline in study.baselines]
    with pytest.raises(InputError, match="cannot be known before"):
        init(*close, "0", "--known", "<HIGH>")
    with pytest.raises(InputError, match="does not hold the future"):
        init(*close, "5", "--label", "given")


def test_a_mark_that_is_a_true_value_elsewhere_is_put_to_the_user(sales):
    sales.loc[:20, "sales"] = -200
    sales.assign(balance=np.arange(len(sales)) % 400 - 300).to_csv("sales.csv", index=False)
    commands = offered(*shlex.split("sales.csv --target sales --horizon 1 --label given"))
    assert [init(*words).data.read.missing for words in commands] == [("-200",), ()]


def on_a_terminal(file, dialogue):
    """Gives each answer once its question has been shown."""
    terminal, theirs = pytest.importorskip("pty").openpty()
    command = [sys.executable, "-m", "backfold", "init", file]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            for question, answer in dialogue.items():
                shown = b""
                while question.encode() not in shown or not shown.endswith(b": "):
                    assert select.select([terminal], [], [], 60)[0], shown
                    shown += os.read(terminal, 4096)
                os.write(terminal, f"{answer}\n".encode())
            while b"Next: backfold run" not in shown:
                assert select.select([terminal], [], [], 60)[0], shown
                shown += os.read(terminal, 4096)
            process.wait(60)
        finally:
            process.kill()
            os.close(terminal)
            os.close(theirs)
    assert process.returncode == 0
    return load_study(Path("study.yaml"))


def test_a_demand_job_on_a_terminal(sales):
    sales.to_csv("sales.csv", index=False)
    dialogue = {
        "when each row happened": "",
        "[store,item]": "",
        "want to predict": "sales",
        "became known only later": "1",
        "a number of days": "7",
        "buy and sell": "no",
        "7 days in advance": "promo",
    }
    assert job(on_a_terminal("sales.csv", dialogue)) == ("forward_value", ("promo_ahead",), False)


def test_a_trading_job_on_a_terminal(bars):
    bars[["<DATE>", "<CLOSE>"]].to_csv("prices.csv", index=False)
    dialogue = {"[<DATE>]": "", "[<CLOSE>]": "", "business days (5 make a week)": "5", "buy and sell": "yes"}
    dialogue |= {"How often": "weekly", "in basis points": "2%", "not a number": "2 bps"}
    study = on_a_terminal("prices.csv", dialogue)
    assert job(study) == ("forward_return", (), True)
    assert (str(study.trading.rebalance), study.trading.cost_bps) == ("1W", 2)


def test_a_script_gives_the_cost_and_the_period_of_its_trades(bars):
    bars[["<DATE>", "<CLOSE>"]].to_csv("prices.csv", index=False)
    trading = init(*offered("prices.csv", "--price", "--cost-bps", "0", "--rebalance", "1mo")[0]).trading
    assert (str(trading.rebalance), trading.cost_bps) == ("1mo", 0)
    for options, words in {"--cost-bps 2": "need --price", "--price --cost-bps -1": "not negative"}.items():
        with pytest.raises(InputError, match=words):
            init("prices.csv", "--horizon", "5", *options.split())


def test_a_shop_that_opens_six_days_is_told_how_many_make_a_week_and_may_say_no(start, sales):
    def ask(question, proposal):
        return "6" if "(6 make a week)" in question else "no" if "in advance" in question else answers.pop()

    answers, keys = ["store,item", "date"], {"target": "sales", "label": "forward_value"}
    data = start(sales[sales["date"].dt.day_of_week < 6], ask, **keys)[0].data
    assert (data.horizon.amount, data.cleared) == (6, ())
