import pytest

from gpudm import accel


@pytest.fixture(autouse=True)
def _leave_scikit_learn_as_it_was():
    yield
    accel.uninstall()
