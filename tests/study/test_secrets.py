import io
import warnings

import fsspec
import pandas as pd
import pytest
from rich.console import Console
from sklearn.dummy import DummyRegressor

import backfold
from backfold.data.synthetic import make_regression
from backfold.report.markdown import render_markdown
from backfold.report.terminal import print_summary
from backfold.study.secrets import hide_in_text, public_point


class Remote(DummyRegressor):
    """Quotes its secrets in warnings and errors, as clients of services do."""

    def __init__(self, url="", api_key="", token="", broken=False):
        super().__init__()
        self.url, self.api_key, self.token, self.broken = url, api_key, token, broken

    def fit(self, X, y):
        message = f"{self.url} refused {self.api_key} and {self.token}, and {self.url.split(':')[2][:12]}"
        if self.broken:
            raise ConnectionError(message)
        warnings.warn(message, stacklevel=1)
        return super().fit(X, y)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://me:p@ss/word@bucket/x.csv", "s3://***@bucket/x.csv"),
        ("https://tokenonly@host/x", "https://***@host/x"),
        ("see https://host/x.csv?sig=abc&se=1 now", "see https://host/x.csv?*** now"),
        ("Client(api_key='a b', depth=2)", "Client(api_key=***, depth=2)"),
        ("Server=db;PWD=abc;AccountKey=x==", "Server=db;PWD=***;AccountKey=***"),
        ("{'secret': 'abc', 'anon': False}", "{'secret': ***, 'anon': False}"),
        ("s3://bucket/day=1/part?.csv", "s3://bucket/day=1/part?.csv"),
        ("author=me, max_tokens=5, me@example.org", "author=me, max_tokens=5, me@example.org"),
    ],
)
def test_secrets_are_known_by_their_form(text, shown):
    assert hide_in_text(text) == shown


def test_a_grid_point_stays_json():
    point = '{"a": 0.5, "m__api_key": "x", "url": "http://h/?k=\\"v", "b": [null, true]}'
    assert (
        public_point(point)
        == '{"a": 0.5, "m__api_key": "***", "url": "http://h/?***\\"v", "b": [null, true]}'
    )


def test_no_secret_reaches_any_output(tmp_path):
    with fsspec.open("memory://secrets/rows.csv", "w") as file:
        make_regression(120).to_csv(file, index=False)
    model = Remote("db://me:hunter2-pass@127.0.0.1/x?sig=hunter2-signed", "hunter2-key")
    result = backfold.backtest(
        "memory://secrets/rows.csv",
        {"token": (model, {"token": ["hunter2-grid"], "broken": [False, True]})},
        backfold.PurgedKFold(3),
        time="time",
        target="y",
        horizon=1,
        read={"storage_options": {"client_kwargs": {"odd_name": "hunter2-storage"}}},
        store=tmp_path / "store",
        out=tmp_path / "out",
        workers=0,
    )
    console = Console(file=io.StringIO(), width=400)
    print_summary(result, console)
    assert "ConnectionError: db://***@127.0.0.1/x?*** refused *** and ***" in console.file.getvalue()
    assert any("refused ***" in note for note in result.summary["notes"])
    assert result.summary["study"]["models"]["token"]["grid"] == {"token": "***", "broken": [False, True]}

    texts = {"terminal": console.file.getvalue(), "markdown": render_markdown(result)}
    texts |= {
        file: file.read_text("utf-8") for kind in ("json", "html") for file in tmp_path.rglob(f"*.{kind}")
    }
    texts |= {file: pd.read_parquet(file).to_csv() for file in (tmp_path / "out").rglob("*.parquet")}
    assert [name for name, text in texts.items() if "hunter2" in text] == []
