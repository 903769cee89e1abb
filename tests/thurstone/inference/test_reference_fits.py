"""Fits of published data match fits made in R."""

import json

import numpy as np
import pytest

import thurstone

DATASETS = [
    "baseball",
    "celebrities",
    "cems",
    "guilford_veg",
    "heaviness",
    "llmfao",
    "pwcmp_tmo",
    "sound_fields",
    "sureal_sharpening",
    "topmodel2007",
]


def load_references(shared, name, key):
    return json.loads((shared / "comparisons" / name / "reference.json").read_text())[key]


def scale_like_reference(run_scale, shared, name, reference, *flags):
    pooling_flags = ["--pool-groups"] * (reference["group"] is None)
    path = shared / "comparisons" / name / "canonical.csv"
    groups = run_scale(path, "--uncertainty", "none", *pooling_flags, *flags)
    (group,) = [group for group in groups if group["name"] == reference["group"]]
    return group


def assert_matches_reference(group, reference):
    scale = {stimulus["label"]: stimulus["scale"] for stimulus in group["stimuli"]}
    assert scale == pytest.approx(reference["scale"], abs=1e-5)
    assert group["ndl"]["estimate"] == pytest.approx(reference["range"], abs=1e-5)
    assert group["diagnostics"]["log_likelihood"] == pytest.approx(reference["loglik"], abs=1e-5)
    for key in ("n_trials", "n_observers", "tie_threshold", "position_effect"):
        assert group[key] == pytest.approx(reference[key], abs=1e-5)


@pytest.mark.parametrize("name", DATASETS)
def test_maximum_likelihood_matches_glm_and_default_prior_is_within_2_percent(
    run_scale, shared, name
):
    for reference in load_references(shared, name, "fits"):
        assert_matches_reference(
            scale_like_reference(run_scale, shared, name, reference, "--prior", "none"), reference
        )
        ndl = scale_like_reference(run_scale, shared, name, reference)["ndl"]["estimate"]
        assert ndl == pytest.approx(reference["range"], rel=0.02)


@pytest.mark.parametrize(
    "name", ["baseball", "cems", "heaviness", "llmfao", "pwcmp_tmo", "sound_fields"]
)
def test_tie_threshold_and_position_effect_match_clm(run_scale, shared, name):
    fits = load_references(shared, name, "fits_full")
    assert fits
    for reference in fits:
        flags = ["--ties", "threshold"] * (reference["tie_threshold"] is not None)
        flags += ["--position"] * (reference["position_effect"] is not None)
        assert_matches_reference(
            scale_like_reference(run_scale, shared, name, reference, "--prior", "none", *flags),
            reference,
        )


def test_classical_scale_matches_psych_thurstone(shared):
    directory = shared / "comparisons" / "guilford_veg"
    expected = json.loads((directory / "extras.json").read_text())["least_squares_scale"]
    # R had the proportions to three decimals, which 1,000 trials per pair keep exactly.
    data = thurstone.read(directory / "veg.csv", winner="columns", trials=1000)
    fit = thurstone.fit(data, model="psychometric", anchor="Turn")
    assert fit.table().classical.to_dict() == pytest.approx(expected, abs=1e-6)


def test_ndl_by_ties_matches_both_reference_models(run_scale, shared):
    (half,), (full,) = (load_references(shared, "cems", key) for key in ("fits", "fits_full"))
    ndl_by_ties = scale_like_reference(run_scale, shared, "cems", half, "--prior", "none")[
        "ndl_by_ties"
    ]
    assert ndl_by_ties == pytest.approx(
        {"half": half["range"], "threshold": full["range"]}, abs=1e-5
    )


@pytest.mark.parametrize(
    ("name", "file", "options"),
    [
        ("baseball", "baseball.csv", {}),
        ("celebrities", "celebrities.csv", {"winner": "rows"}),
        ("cems", "cems_preferences.csv", {}),
        ("guilford_veg", "veg.csv", {"winner": "columns", "trials": 148}),
        ("heaviness", "heaviness.csv", {"winner": "rows"}),
        ("heaviness", "heaviness_order?.csv", {"winner": "rows"}),
        ("llmfao", "crowd-comparisons.csv", {}),
        ("pwcmp_tmo", "ex3_tmo_cmp_data.csv", {"by": "scene"}),
        ("sound_fields", "sound_fields_comparisons.csv", {"by": "instrument"}),
        ("sureal_sharpening", "lukas_pc_dataset.csv", {"by": "content_name"}),
        ("topmodel2007", "topmodel2007_preference.csv", {"winner": "first"}),
    ],
)
def test_original_file_reads_as_its_canonical_table(shared, name, file, options):
    directory = shared / "comparisons" / name
    files = sorted(directory.glob(file))
    original, canonical = (
        thurstone.read(files, **options),
        thurstone.read(directory / "canonical.csv"),
    )
    if len(files) == 1:
        assert original.observers == canonical.observers
    for actual, expected in zip(original.groups(), canonical.groups(), strict=True):
        assert (actual.name, actual.labels, actual.tie_share) == (
            expected.name,
            expected.labels,
            expected.tie_share,
        )
        np.testing.assert_array_equal(actual.wins().toarray(), expected.wins().toarray())
