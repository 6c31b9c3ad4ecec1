import matplotlib
import pytest

import fmcore as fm

matplotlib.use("Agg")
pytest.register_assert_rewrite("tests.curve_mediator.studies")


@pytest.fixture(scope="session")
def _study():
    return fm.simulate.screen(n_subjects=250, n_mediators=30, case=4, scenario=3, rng=0)


@pytest.fixture
def visits(_study):
    return _study.data.copy()


@pytest.fixture
def mediators(_study):
    return _study.mediators.copy()
