"""No random formulation is certified and wrong. tests/random_models.py runs any number of them."""

import pytest
from random_models import outcome

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


@pytest.mark.parametrize("first", range(0, 180, 30))
def test_a_certified_fit_has_plain_cvxpys_optimum_on_the_raw_data(first):
    outcomes = {seed: outcome(seed) for seed in range(first, first + 30)}
    assert {seed: each for seed, each in outcomes.items() if each.startswith("wrong")} == {}
    assert list(outcomes.values()).count("certified") >= 27
