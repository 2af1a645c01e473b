import pytest
from sklearn.linear_model import Ridge

from backfold.run import steps
from backfold.run.history.runs import read_history
from backfold.run.state import Run
from backfold.store.fits import FitStore
from backfold.study.spec import StudySpec
from tables import panel


def test_a_step_that_is_tried_again_enters_the_run_in_the_ledger_once(tmp_path, monkeypatch):
    def unreachable(*_):
        raise ConnectionError

    study = StudySpec.checked(
        {
            "name": "again",
            "data": {"time": "t", "entity": "e", "target": "y", "horizon": 1, "features": ["x0"]},
            "models": {"ridge": {"estimator": Ridge()}},
            "cluster": {"workers": 0},
            "store": str(tmp_path),
        }
    )
    with Run(study, data=panel()) as run:
        for step in steps.STEPS:
            if step.work is steps.store:
                with monkeypatch.context() as patch:
                    patch.setattr(FitStore, "find", unreachable)
                    with pytest.raises(ConnectionError):
                        step.work(run)
            step.work(run)
    assert [one["status"] for one in read_history(study)[0]] == ["finished"]
