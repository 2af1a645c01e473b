"""Each test fails if scikit-learn moves a private name that backfold reads."""

from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.preprocessing import MinMaxScaler

from backfold.private_apis import is_valid, metadata_requests, output_config, tuple_parameters


def test_parameters_are_validated_without_a_fit():
    assert is_valid(Ridge(1))
    assert not is_valid(Ridge(-1))


def test_parameters_that_take_only_a_tuple_are_found():
    assert tuple_parameters(MinMaxScaler()) == ["feature_range"]


def test_the_output_that_was_set_is_found_in_a_clone():
    assert output_config(MinMaxScaler()) is None
    assert output_config(clone(MinMaxScaler().set_output(transform="pandas"))) == {"transform": "pandas"}


def test_requests_that_were_set_are_found_in_a_clone():
    with config_context(enable_metadata_routing=True):
        assert metadata_requests(Ridge()) is None
        assert metadata_requests(clone(Ridge().set_fit_request(sample_weight=True))) is not None
