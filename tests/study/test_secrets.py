import io
import json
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
from backfold.study.secrets import hide_in_text, public_point, remember_secrets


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
        ("key=AKIAIOSFODNN7EXAMPLE, key=hunter2", "key=***, key=***"),
        (
            "tokenizer='token=abc' X-Api-Key=abc password=1",
            "tokenizer='token=***' X-Api-Key=*** password=***",
        ),
    ],
)
def test_secrets_are_known_by_their_form(text, shown):
    assert hide_in_text(text) == shown


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("signature_depth", [2, 3]),
        ("KEY", "VALUE"),
        ("max_tokens", 200000),
        ("tokenizer", "cl100k_base"),
        ("key_column", "store123"),
        ("token_pattern", "[a-z]+"),
        ("eos_token_id", 128001),
        ("sorter__key", "close_20d"),
        ("sort_key", "volume"),
        ("author", "me"),
        ("secret_santa", "Alice"),
        ("secret_santa", 1),
        ("monkey", "capuchin"),
        ("signature", 0.5),
        ("use_auth", True),
        ("token", None),
    ],
)
def test_ordinary_names_stay_as_written(name, value):
    point, text = json.dumps({name: value}), f"pass {name}={value} or {name}={value!r} or { ({name: value}) }"
    assert (public_point(point), hide_in_text(text)) == (point, text)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            (name, "swordfish")
            for name in ("PGPASSWORD", "password_prod", "clientSecret", "m__token", "auth")
        ),
        *(
            (name, "swordfish")
            for name in ("apikey", "openai_key", "aws_access_key_id", "api_key_2", "Signature")
        ),
        *(
            (name, "sk-9fQx71LmZ0aa")
            for name in ("key", "token_prod", "secret_for_db", "auth_header", "sort_key")
        ),
        ("secrets_prod", {"db": "9fQx71LmZ0aa"}),
        ("password", 1234),
        ("api_key", 1234567890),
        ("credentials", {"user": "me"}),
    ],
)
def test_secrets_are_hidden_under_any_such_name(name, value):
    assert json.loads(public_point(json.dumps({name: value}))) == {name: "***"}
    assert hide_in_text(f"{name}={str(value)!r}") == f"{name}=***"


def test_an_ordinary_value_is_not_hidden_in_later_messages():
    step = {"class": "a.B", "params": {"key": "volume", "secret_santa": "Rudolph", "token": "remembered"}}
    data = {"time": "t", "target": "y", "horizon": 1}
    remember_secrets(backfold.Study({"data": data, "models": {"m": {"steps": [step]}}}).spec)
    assert hide_in_text("volume, Rudolph, remembered") == "volume, Rudolph, ***"


def test_all_that_a_library_was_given_is_hidden_in_its_message_alone():
    sources = "ftp://me:p%40ss@host/a.csv?odd=short", {"client": {"names": ["tiny"]}, "anon": False}
    assert hide_in_text("a.csv: p@ss, short, tiny", *sources) == "a.csv: ***, ***, ***"
    assert hide_in_text("short, tiny") == "short, tiny"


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
