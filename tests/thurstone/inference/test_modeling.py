"""Point fits of linear models, against independent maximum-likelihood fits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import thurstone
from experiments.scaling import simulated_tasks
from thurstone.settings import LOGITS_PER_JND

pytestmark = pytest.mark.usefixtures("disable_xla_optimizations")

MAXIMUM_LIKELIHOOD = {"prior": "none", "uncertainty": "none", "pool_observers": True}
FORMULA = "log(size) + codec + first + log(size) * age + first:block"
LABELS = simulated_tasks.list_labels(6)
STIMULI = pd.DataFrame({"label": LABELS, "size": [1, 2, 3, 5, 8, 13], "codec": list("abcabc")})
OBSERVERS = pd.DataFrame({"id": simulated_tasks.list_labels(3, "o"), "age": [20, 35, 60]})
TABLES = {"stimulus_table": STIMULI, "observer_table": OBSERVERS}


@pytest.fixture(scope="module")
def trials():
    scale = np.log(STIMULI["size"].to_numpy()) / 2 + 0.4 * (STIMULI.codec == "b").to_numpy()
    table = simulated_tasks.simulate_pairs(np.tile(scale, (3, 1)), 200, np.random.default_rng(0))
    return table.assign(block=np.arange(len(table)) % 2)


def fit_regression(trials, formula=FORMULA, **arguments):
    arguments = TABLES | MAXIMUM_LIKELIHOOD | {"residuals": False} | arguments
    return thurstone.fit_model(thurstone.read(trials), formula, **arguments)


@pytest.mark.parametrize(
    ("name", "expected", "aic"),
    [
        (
            "triads",
            "0 -0.0046 0.1072 0.1867 0.6223 1.2776 2.1656 3.3502 4.9437 7.1850 9.8110",
            1173.400,
        ),
        (
            "quadruples",
            "0 -0.0454 0.0439 -0.0863 0.5682 1.4234 2.0695 2.6661 3.5527 4.4297 5.5739",
            632.791,
        ),
    ],
)
def test_difference_scale_matches_the_reference_fit(run_scale, shared, name, expected, aic):
    (group,) = run_scale(shared / "mlds" / f"data_{name}.csv", "--prior=none", "--uncertainty=none")
    scale = [stimulus["scale"] for stimulus in group["stimuli"]]
    assert scale == pytest.approx(list(map(float, expected.split())), abs=1e-4)
    assert 20 - 2 * group["diagnostics"]["log_likelihood"] == pytest.approx(aic, abs=1e-3)
    assert (group["task"], group["unit"]) == ("differences", "mlds")
    assert group["ndl"]["estimate"] == pytest.approx(np.sqrt(2) * np.ptp(scale))


def test_difference_scale_without_errors_has_no_upper_limit(shared):
    data = thurstone.read(shared / "mlds" / "data_quadruples.csv")
    is_first = data.stimuli**2 @ [1, -1, -1, 1] > 0
    data = replace(data, counts=np.where(is_first[:, None], [1.0, 0, 0], [0, 0, 1.0]))
    with pytest.raises(thurstone.InputError, match=r"does not bound it\. Use the default prior"):
        thurstone.fit_model(data, **MAXIMUM_LIKELIHOOD)
    result = thurstone.fit_model(data, uncertainty="none")
    assert result.lower_bound
    assert result.scale.is_monotonic_increasing


def test_difference_scale_is_in_jnds_of_pairs_and_finds_a_careless_observer():
    scale = np.linspace(0, 2, 8) ** 2
    sensitivities = np.array([1, 1, 1, 1, 1, 1, 0.2])
    sensitivities /= sensitivities.mean()
    rng = np.random.default_rng(0)
    table = simulated_tasks.simulate_quadruples(np.outer(sensitivities, scale), 1500, rng)
    result = thurstone.fit_model(thurstone.read(table), unit="jnd", uncertainty="none")
    np.testing.assert_allclose(result.scale, scale, atol=0.2)
    observers = result.observers()
    # 1,500 trials leave a standard error of about 0.05 in a sensitivity.
    np.testing.assert_allclose(observers.sensitivity, sensitivities, atol=0.12)
    np.testing.assert_allclose(observers.ndl, 4 * sensitivities, atol=0.5)


def test_coefficients_and_standard_errors_match_a_probit_regression(trials):
    features = np.column_stack(
        [np.log(STIMULI["size"]), STIMULI.codec == "b", STIMULI.codec == "c"]
    )
    differences = (
        features[LABELS.searchsorted(trials.left)] - features[LABELS.searchsorted(trials.right)]
    )
    age = trials.observer.map(OBSERVERS.set_index("id").age)
    design = np.column_stack(
        [differences, np.ones(len(age)), differences[:, 0] * age, trials.block]
    )
    design *= np.where(trials.choice == "left", 1, -1)[:, None]
    expected = np.zeros(6)
    for _ in range(20):
        z = design @ expected
        ratio = stats.norm.pdf(z) / stats.norm.cdf(z)
        covariance = np.linalg.inv(design.T * (ratio * (ratio + z)) @ design)
        expected += covariance @ design.T @ ratio

    result = fit_regression(trials)
    table = result.coefficients()
    names = ["log(size)", "codec[b]", "codec[c]", "first", "log(size):age", "first:block"]
    assert table.index.tolist() == names
    np.testing.assert_allclose(table.estimate, expected, atol=1e-6)
    np.testing.assert_allclose(table.standard_error, np.sqrt(covariance.diagonal()), atol=1e-5)
    for view, view_age in [(result, age.mean()), (result.condition_on({"age": 60}), 60)]:
        scale = features @ expected[:3] + features[:, 0] * view_age * expected[4]
        np.testing.assert_allclose(view.scale, scale - scale.mean(), atol=1e-6)
        assert view.difference("s05", "s00") == pytest.approx(scale[5] - scale[0])


@pytest.mark.parametrize("prior", ["none", "auto"])
def test_scale_does_not_depend_on_a_covariates_unit_or_origin(trials, prior):
    expected = fit_regression(trials, prior=prior).scale
    in_other_units = OBSERVERS.assign(age=1e7 * (OBSERVERS.age + 100))
    result = fit_regression(trials, prior=prior, observer_table=in_other_units)
    np.testing.assert_allclose(result.scale, expected, atol=1e-5)


def test_column_names_and_contents_never_run_as_code(trials, tmp_path):
    path = tmp_path / "created"
    code = f"open({str(path)!r}, 'w')"
    stimuli = STIMULI.assign(codec=STIMULI.codec.replace("c", code))
    stimuli = stimuli.rename(columns={"size": code, "codec": "{exit()}"}).assign(log=1)
    formula = FORMULA.replace("size", f"`{code}`").replace("codec", "`{exit()}`")
    table = fit_regression(trials, formula, stimulus_table=stimuli).coefficients()
    assert not path.exists()
    assert table.index[2] == f"{{exit()}}[{code}]"
    np.testing.assert_allclose(table, fit_regression(trials).coefficients())


def test_covariates_may_be_in_files_or_in_columns_of_the_trials(trials, tmp_path):
    expected = fit_regression(trials).coefficients()
    path = tmp_path / "stimuli.csv"
    shuffled = STIMULI.astype({"size": float})[::-1].rename(columns=str.upper)
    path.write_text("Stimuli\n\n" + shuffled.to_csv(sep=";", decimal=",", index=False))
    np.testing.assert_allclose(fit_regression(trials, stimulus_table=path).coefficients(), expected)

    merged = trials.merge(OBSERVERS.rename(columns={"id": "observer"}))
    for side in ("left", "right"):
        merged = merged.merge(
            STIMULI.add_suffix(f"_{side}").rename(columns={f"label_{side}": side})
        )
    result = fit_regression(merged.assign(note="x"), stimulus_table=None, observer_table=None)
    assert result.data.read_reports[0].unused_columns == ("note",)
    np.testing.assert_allclose(result.coefficients(), expected)


def test_interaction_with_stimuli_equals_separate_fits(trials):
    data = thurstone.read(trials, by="block")
    result = thurstone.fit_model(data, "stimulus:group", **MAXIMUM_LIKELIHOOD)
    expected = [thurstone.fit(group, prior="none").scale for group in data.groups()]
    first, second = result.groups.values()
    np.testing.assert_allclose([first.scale, second.scale], expected, atol=1e-4)
    np.testing.assert_allclose(result.scale, np.mean(expected, axis=0), atol=1e-4)
    for differences in (second.contrast(first).difference, result.coefficients().estimate):
        np.testing.assert_allclose(differences, expected[1] - expected[0], atol=1e-4)


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("size + weight", {}, "no variable is named 'weight'; there are 'stimulus', 'block'"),
        ("age", {"stimulus_table": None}, "no term differs between the stimuli"),
        ("size", {}, "observer_table has no effect"),
        ("stimulus + size * age", {}, "size cannot be estimated"),
        ("size * age + first", {"position": True}, "first cannot be estimated"),
        ("stimulus:size + age", {}, "'stimulus' can interact only"),
        ("log(codec) * age", {}, r"log\(codec\) needs numbers"),
        ("size * age + size:log(block)", {}, r"log\(block\) is not finite at 0"),
        (FORMULA, {"stimulus_table": STIMULI[:5]}, "no row for 's05'"),
        (FORMULA, {"stimulus_table": STIMULI.loc[[0, *range(6)]]}, "several rows for 's00'"),
        (
            FORMULA,
            {"stimulus_table": STIMULI.replace(8, "")},
            "'size' is '' for the stimulus 's04'",
        ),
        (FORMULA, {"stimulus_table": STIMULI.replace(8, "8cm")}, "is a number elsewhere"),
        (FORMULA, {"stimulus_table": STIMULI.assign(codec=list("abcAbc"))}, "spelled differently"),
        (
            FORMULA,
            {"stimulus_table": STIMULI.assign(age=range(6))},
            "several columns are named 'age'",
        ),
        (FORMULA, {"observer_table": OBSERVERS.assign(age=30)}, "'age' has only one value"),
        (FORMULA, {"observer_table": STIMULI}, "No column names any observer"),
        (FORMULA, {"observer_table": "absent.csv"}, "absent.csv: No such file"),
        (FORMULA, {"model": "case3", "residuals": True}, "no useful mode"),
        (FORMULA, {"uncertainty": "bootstrap"}, "must be one of mcmc, none"),
    ],
)
def test_invalid_model_is_refused_with_its_cause(trials, formula, arguments, message):
    with pytest.raises(thurstone.InputError, match=message):
        fit_regression(trials, formula, **arguments)


def test_to_pairs_gives_the_core_the_likelihood_of_a_fit(trials):
    data = thurstone.read(trials)
    fit = thurstone.fit(data)
    log_likelihood = thurstone.core.log_likelihood(fit.params, data.to_pairs())
    assert log_likelihood == pytest.approx(fit.log_likelihood, rel=1e-5)


def maximize(log_likelihood_fn, size):
    result = optimize.minimize(lambda x: -log_likelihood_fn(np.append(0, x)), np.zeros(size - 1))
    scale = np.append(0, result.x)
    return (scale - scale.mean()) / LOGITS_PER_JND, -result.fun


@pytest.mark.parametrize("task", ["rankings", "best-worst"])
def test_choices_from_sets_match_a_direct_fit_and_their_simulation(task):
    true_scale = np.linspace(-1, 1, 5)
    simulate_fn = {
        "rankings": simulated_tasks.simulate_rankings,
        "best-worst": simulated_tasks.simulate_best_worst,
    }[task]
    data = thurstone.read(simulate_fn(true_scale[None], 4000, 4, np.random.default_rng(0)))
    stimuli = data.stimuli

    def compute_log_likelihood(utilities):
        stages = [utilities[stimuli[:, rank:]] for rank in range(3)]
        if task == "best-worst":
            stages = [stages[0], -stages[1]]
        return sum(special.log_softmax(stage, axis=1)[:, 0].sum() for stage in stages)

    expected, log_likelihood = maximize(compute_log_likelihood, 5)
    result = thurstone.fit_model(data, **MAXIMUM_LIKELIHOOD)
    np.testing.assert_allclose(result.scale, expected, atol=1e-4)
    np.testing.assert_allclose(result.scale, true_scale, atol=0.05)
    assert result.diagnostics["log_likelihood"] == pytest.approx(log_likelihood)
    refit = thurstone.fit_model(result.simulate(seed=1), **MAXIMUM_LIKELIHOOD)
    assert 0 < np.abs(refit.scale - result.scale).max() < 0.05


def test_partial_rankings_of_unequal_sets_follow_the_choice_rule():
    # a is chosen from {a, b, c} 6 times in 10, and from {a, b} 3 times in 4.
    choices = (
        [("abc", "a")] * 6 + [("abc", "b"), ("abc", "c")] * 2 + [("ab", "a")] * 3 + [("ab", "b")]
    )
    rows = [
        (trial, item, 1 if item == winner else None)
        for trial, (items, winner) in enumerate(choices)
        for item in items
    ]
    data = thurstone.read(pd.DataFrame(rows, columns=["trial", "item", "rank"]))
    result = thurstone.fit_model(data, unit="logit", anchor="c", **MAXIMUM_LIKELIHOOD)
    np.testing.assert_allclose(np.exp(result.scale), [3, 1, 1], atol=1e-5)
    assert result.predict("a", "b") == pytest.approx(0.75)


def test_scale_values_have_no_limit_across_a_gap(read_counts):
    data = read_counts(("a", "b", 6, 4), ("c", "d", 6, 4), ("b", "c", 10, 0))
    result = thurstone.fit_model(data, num_chains=1, num_warmup=100, num_draws=200)
    table = result.table()
    assert result.ndl.high == np.inf
    assert np.isinf(table.high).tolist() == [True, True, False, False]
    assert np.isinf(table.low).tolist() == [False, False, True, True]
    assert result.difference("a", "d").high == np.inf
    assert np.isfinite([result.difference("a", "b").low, result.difference("a", "b").high]).all()
