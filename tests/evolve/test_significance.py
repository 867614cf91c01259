import numpy as np
import pytest
from scipy import stats

from skillgraph.evolve.sides import Seat, assign
from skillgraph.evolve.significance import Noise, fair_coins, holm, least_mean, p_value, placebo, sign_flips


@pytest.mark.parametrize("seed", range(4))
def test_sign_flips_agree_with_scipys_exact_permutation_test(seed):
    differences = np.random.default_rng(seed).choice([-1, -0.5, 0, 0.25, 0.5, 1, 1], 11)
    want = stats.permutation_test([differences], np.sum, permutation_type="samples", alternative="greater")

    assert sign_flips(list(differences)) == pytest.approx(want.pvalue)


def test_the_bounds_agree_with_scipys_distributions():
    differences = [1, 1, 0, 1, -1, 1]
    flips = stats.betabinom(6, 1 + 2, 19 + 2)
    by_flips = sum(flips.pmf(k) * stats.binom.sf(np.ceil((k + 3) / 2) - 1, k, 0.5) for k in range(7))

    assert fair_coins(differences) == pytest.approx(stats.binom.sf(8, 12, 0.5))
    assert placebo(differences, Noise(placebos=20, flips=1)) == pytest.approx(by_flips)
    interval = stats.ttest_1samp(differences, 0, alternative="greater").confidence_interval()
    assert least_mean(differences) == pytest.approx(interval.low)


@pytest.mark.parametrize(("tasks", "seeds", "bias"), [(3, 1, 0.5), (8, 1, 0.5), (8, 3, 0.5), (40, 1, 0.2)])
def test_coin_flips_look_significant_no_more_often_than_the_level(tasks, seeds, bias):
    chance, variance, passed = np.random.default_rng(tasks), bias * (1 - bias), 0
    for _ in range(1_000):
        old, new = (chance.random((2, tasks, seeds)) < bias).mean(axis=2)
        noise = Noise(seeds, variance, 12, chance.binomial(12, 2 * variance))
        passed += p_value(list(new - old), noise) <= 0.035

    assert passed <= 35


def test_repeating_a_deterministic_rollout_adds_no_evidence():
    assert p_value([1, 1], Noise(seeds=3, variance=0)) == p_value([1, 1], Noise())
    assert p_value([1, 1], Noise(seeds=3, variance=0.25)) < p_value([1, 1], Noise())


def test_holm_stops_at_the_first_that_fails():
    assert holm([0.04, 0.001, 0.03, 0.016], 0.05) == {1, 3}


def test_each_kind_of_task_is_split_evenly_and_keeps_its_side_under_a_new_id():
    chance = np.random.default_rng(0)
    kinds = chance.normal(size=(7, 32))
    vectors = {Seat(f"key{i}", f"words{i}"): kinds[i % 7] + chance.normal(size=32) / 4 for i in range(70)}

    sides = assign(vectors, {})
    renamed = {Seat(f"other-{seat.key}", seat.wording): kinds[0] for seat in list(vectors)[::3]}

    for kind in range(7):
        assert [sides[seat] for seat in list(vectors)[kind::7]].count("writing") == 5
    by_wording = {seat.wording: side for seat, side in sides.items()}
    assert all(side == by_wording[seat.wording] for seat, side in assign(renamed, sides).items())
