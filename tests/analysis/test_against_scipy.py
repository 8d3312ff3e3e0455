import itertools
import random
from statistics import fmean

import numpy as np
import pytest
from scipy import stats

from runreg.registry.analysis.distributions import t_critical, t_tails
from runreg.registry.analysis.estimates import clustered_interval, pass_all_k, pass_at_k
from runreg.registry.analysis.significance import paired_difference, q_values, rollout_p_value


def near(expected, rel=1e-8):
    return pytest.approx(expected, rel=rel, abs=1e-300)


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 3, 7, 19, 200, 10_000, 1_000_000])
def test_the_t_distribution_holds_far_into_its_tails(degrees_of_freedom):
    for t in (0, 1e-5, 0.3, 1, -1.7, 1.96, 4, 12, 35, 1e4):
        assert t_tails(t, degrees_of_freedom) == near(2 * stats.t.sf(abs(t), degrees_of_freedom), rel=1e-7)
    for tails in (0.4, 0.05, 0.001):
        assert t_critical(tails, degrees_of_freedom) == near(stats.t.isf(tails / 2, degrees_of_freedom), rel=1e-7)


@pytest.mark.parametrize(("passes", "tasks"), [(0, 5), (1, 2), (19, 20), (20, 20), (333, 1000)])
def test_with_one_rollout_for_each_task_the_interval_is_wilsons(passes, tasks):
    interval = clustered_interval([[1.0]] * passes + [[0.0]] * (tasks - passes))
    assert (interval.low, interval.high) == near(tuple(stats.binomtest(passes, tasks).proportion_ci(method="wilson")))


@pytest.mark.parametrize("passes", [15, 20])
def test_rollouts_that_repeat_each_other_add_no_evidence(passes):
    interval = clustered_interval([[1.0] * 8] * passes + [[0.0] * 8] * (20 - passes))
    assert (interval.low, interval.high) == near(tuple(stats.binomtest(passes, 20).proportion_ci(method="wilson")))


def test_rollouts_never_count_for_more_than_independent_ones():
    interval = clustered_interval([[1.0, 0.0]] * 20)
    assert (interval.low, interval.high) == near(tuple(stats.binomtest(20, 40).proportion_ci(method="wilson")))


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_other_rewards_get_a_t_interval_over_the_tasks_means(scale):
    chance = random.Random(0)
    tasks = [[chance.gauss(3, 2) for _ in range(4)] for _ in range(12)]
    interval = clustered_interval([[value * scale for value in task] for task in tasks])
    expected = stats.ttest_1samp([fmean(task) for task in tasks], 0).confidence_interval()
    assert (interval.low / scale, interval.high / scale) == near(tuple(expected))


@pytest.mark.parametrize("tasks", [51, 500])
def test_with_many_changes_of_many_sizes_the_paired_test_is_students(tasks):
    chance = random.Random(tasks)
    pairs = [(chance.random(), chance.random() + 0.1) for _ in range(tasks)]
    base, new = zip(*pairs, strict=True)
    expected, found = stats.ttest_rel(new, base), paired_difference(pairs)
    assert (found.p_value, found.ci_low, found.ci_high) == near((expected.pvalue, *expected.confidence_interval()))


@pytest.mark.parametrize(
    ("falls", "rises"), [(4, 0), (1, 0), (6, 0), (9, 2), (7, 7), (130, 170), (200, 150), (5100, 4900)]
)
def test_passes_and_fails_get_the_exact_binomial_test_however_many_changed(falls, rises):
    found = paired_difference([(1, 0)] * falls + [(0, 1)] * rises + [(1, 1)] * 196)
    assert (found.method, found.p_value) == ("exact", near(stats.binomtest(rises, falls + rises).pvalue))


@pytest.mark.parametrize(("steps", "tolerance"), [(3, 1e-9), (8, 1e-9), (100, 1e-9), (10**9, 0.005)])
def test_other_changes_get_the_sign_flip_test(steps, tolerance):
    chance = random.Random(steps)
    for changed in (2, 5, 11):
        changes = [chance.choice([-1, -1, 1]) * chance.randint(1, steps) for _ in range(changed)]
        expected = stats.permutation_test([changes], np.sum, permutation_type="samples", n_resamples=np.inf)
        found = paired_difference([(0.5, 0.5 + change / steps) for change in changes] + [(1, 1)] * 50)
        assert found.p_value == pytest.approx(expected.pvalue, abs=tolerance)


def test_the_interval_holds_the_difference_and_agrees_with_the_p_value():
    chance = random.Random(0)
    sizes = [lambda: 1, lambda: chance.randint(1, 4) / 4, chance.random, lambda: chance.paretovariate(0.7)]
    for _ in range(600):
        size, lean, alpha = chance.choice(sizes), chance.random(), chance.choice([0.05, 0.05 / 7])
        changes = [size() * (1 if chance.random() < lean else -1) for _ in range(chance.randint(2, 25))]
        found = paired_difference([(0, change) for change in changes + [0] * chance.choice([0, 3, 200])], alpha)
        assert found.ci_low <= found.delta <= found.ci_high
        assert (found.ci_low > 0 or found.ci_high < 0) == (found.p_value < alpha)


def test_the_detectable_difference_is_found_four_times_in_five():
    chance = random.Random(0)
    pairs = [(chance.random(), chance.random()) for _ in range(100)]
    shift = paired_difference(pairs).detectable / stats.sem([new - base for base, new in pairs])
    assert stats.nct.sf(stats.t.isf(0.025, 99), 99, shift) == pytest.approx(0.8, abs=0.005)


@pytest.mark.parametrize("tasks", [2, 5, 6, 30])
def test_a_constant_shift_gets_the_sign_test_and_an_interval_that_agrees_with_it(tasks):
    found = paired_difference([(0.3 + task / 100, 0.2 + task / 100) for task in range(tasks)])
    assert found.p_value == near(stats.binomtest(0, tasks).pvalue)
    assert found.ci_low < found.delta < found.ci_high
    assert (found.ci_high < 0) == (found.p_value < 0.05)


def test_one_tasks_passes_get_fishers_exact_test():
    for base, new in [(1, 1), (3, 3), (2, 7), (8, 5)]:
        for a, b in itertools.product(range(base + 1), range(new + 1)):
            found = rollout_p_value([1.0] * a + [0.0] * (base - a), [1.0] * b + [0.0] * (new - b))
            assert found == near(stats.fisher_exact([[a, base - a], [b, new - b]]).pvalue)


@pytest.mark.parametrize(
    ("sizes", "levels", "method"),
    [
        ((3, 3), 10**9, "exact"),
        ((20, 20), 10**9, "exact"),
        ((4, 6), 4, stats.PermutationMethod()),
        ((30, 25), 5, "asymptotic"),
    ],
)
def test_one_tasks_other_rewards_get_the_rank_sum_test(sizes, levels, method):
    chance = random.Random(0)
    for _ in range(3):
        base, new = ([chance.randrange(levels) + 2.0 + side for _ in range(size)] for side, size in enumerate(sizes))
        assert rollout_p_value(base, new) == near(stats.mannwhitneyu(base, new, method=method).pvalue)


def test_false_discovery_control_is_benjamini_and_hochbergs():
    chance = random.Random(0)
    p_values = [round(chance.random() ** 4, 3) for _ in range(200)]
    assert q_values(p_values) == near(list(stats.false_discovery_control(p_values)))


def test_pass_rates_are_those_of_drawing_without_replacement():
    for passes, k in itertools.product(range(7), range(1, 7)):
        drawn = stats.hypergeom(6, passes, k)
        assert (pass_at_k(6, passes, k), pass_all_k(6, passes, k)) == pytest.approx((drawn.sf(0), drawn.pmf(k)))
