"""The `baselines` key of a study."""

import pytest

from backfold.errors import InputError
from backfold.study.secrets import public_study
from backfold.study.spans import Span
from backfold.study.spec import StudySpec

RIDGE = {"steps": [{"class": "sklearn.linear_model.Ridge"}]}


def study(models=("m", "production"), **keys):
    data = {"time": "t", "target": "y", "horizon": 1}
    return StudySpec.checked({"data": data, "models": dict.fromkeys(models, RIDGE)} | keys)


def test_the_default_is_auto_whatever_the_models_are_called():
    spec = study(models=["auto", "constant"])
    assert ([one.name for one in spec.baselines], spec.baseline_models) == (["auto"], ())


def test_every_form_is_read_and_written_back_as_given():
    given = ["last_value", {"moving_average": 4}, {"seasonal": 7}, {"seasonal": "1W"}, "production"]
    spec = study(baselines=given)
    assert [(one.name, one.window, one.season) for one in spec.baselines] == [
        ("last_value", None, None),
        ("moving_average", 4, None),
        ("seasonal", None, Span(7)),
        ("seasonal", None, Span(7, "days")),
        ("production", None, None),
    ]
    assert spec.baseline_models == ("production",)
    assert public_study(spec)["baselines"] == given


@pytest.mark.parametrize("given", ["seasonal", {"seasonal": 7}, ["seasonal", "seasonal"]])
def test_a_lone_or_repeated_baseline_is_a_list_of_one(given):
    assert [one.name for one in study(baselines=given).baselines] == ["seasonal"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"baselines": "producton"}, "Did you mean 'production'"),
        ({"baselines": "lastvalue"}, "Did you mean 'last_value'"),
        ({"baselines": "entity_mean"}, "needs `data.entity`"),
        ({"baselines": "seasonal", "models": ["m", "seasonal"]}, "Rename the model"),
        ({"baselines": ["m", "production"]}, "none is left to select"),
        ({"baselines": [{"moving_average": 0}]}, "1 or more"),
        ({"baselines": [{"moving_average": "7D"}]}, "a number of labels"),
        ({"baselines": [{"seasonal": "5%"}]}, "steps .* or a duration"),
        ({"baselines": [{"seasonal": 0}]}, "above 0"),
        ({"baselines": [{"last_value": 2}]}, "a baseline is a name"),
    ],
)
def test_a_wrong_list_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        study(**keys)
