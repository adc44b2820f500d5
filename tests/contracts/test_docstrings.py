"""What `help` and `gpudm list` say about every method."""

import doctest

import pytest

from gpudm.core import Estimator
from gpudm.core.docstrings import entries_of
from gpudm.core.parameters import parameters_of
from gpudm.experiment.config.catalogue import METHODS
from tests.contracts.test_contract import build, every_method, sample

pytestmark = pytest.mark.filterwarnings("ignore::gpudm.errors.GpudmWarning")
CORE = ["kmeans", "gmm", "knn_distance", "lof", "svm", "logistic_regression", "autoencoder"]


def explained(kind, heading):
    return {name for name, entry in entries_of(kind.__doc__, heading).items() if "\n" in entry}


@every_method
def test_every_parameter_and_fitted_attribute_is_explained(name):
    model = build(name).fit(*sample(name))
    assert explained(type(model), "Parameters") == set(parameters_of(type(model)))
    fitted = {key for key in dir(model) if key.endswith("_") and not key.startswith("_")}
    assert fitted - explained(type(model), "Attributes") == set()


@pytest.mark.parametrize("name", [name for name, one in METHODS.items() if ">>>" in one.estimator.__doc__])
def test_the_examples_run(name):
    example = doctest.DocTestParser().get_doctest(METHODS[name].estimator.__doc__, {}, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize("name", CORE)
def test_a_core_method_has_an_example(name):
    assert ">>>" in METHODS[name].estimator.__doc__


def test_a_subclass_has_its_own_words_first_and_only_its_own_parameters():
    class Child(Estimator):
        """Summary.

        Parameters
        ----------
        device : str
            Its own words.

        Notes
        -----
        Kept.
        """

    assert entries_of(Child.__doc__, "Parameters") == {"device": "device : str\n    Its own words."}
    assert "n_features_in_" in entries_of(Child.__doc__, "Attributes")
    assert Child.__doc__.startswith("Summary.\n\nParameters\n") and Child.__doc__.endswith("-----\nKept.")
