import base64
import csv
import io
import re
import zipfile
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from python_calamine import CalamineWorkbook

import thurstone

# Labels that would be markup, formulas or mathematical notation if they were not escaped.
SPECIAL_LABELS = ["<script>alert(1)</script>", "=1+1", "{=A1}", "$\\bad$ 海", "-3"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name == "src"]

    def handle_data(self, data):
        self.text.append(data)


@pytest.fixture
def study(simulate_study, tmp_path):
    """A file with two groups of four observers."""
    tables = [
        simulate_study(np.linspace(0, ndl, 5), 10, observers=4, omega=0.3).assign(group=name)
        for name, ndl in [("narrow", 1), ("<i>wide</i>", 3)]
    ]
    labels = {f"s{index:02}": label for index, label in enumerate(SPECIAL_LABELS)}
    path = tmp_path / "study.csv"
    pd.concat(tables).replace(labels).to_csv(path, index=False)
    return path


@pytest.fixture
def forbid_analysis(monkeypatch):
    monkeypatch.setattr("thurstone.cli.scale.analyse", lambda *_, **__: pytest.fail("It started."))


def test_json_has_the_documented_keys_and_the_library_values(run_scale, study):
    group = run_scale(study, "--seed", 3, "--unit", "jod")[1]
    result = thurstone.bootstrap(thurstone.read(study).groups()[1], seed=3, unit="jod")
    expected = {"name": "narrow", "model": "case5", "unit": "jod", "n_trials": 400}
    expected |= {"n_observers": 4, "tie_threshold": None, "position_effect": None, "warnings": []}
    assert {key: group[key] for key in expected} == expected
    for key in ("estimate", "low", "high", "corrected"):
        assert group["ndl"][key] == getattr(result.ndl, key)
    stimulus_keys = {"label", "scale", "low", "high", "sigma", "sigma_low", "sigma_high"}
    assert stimulus_keys <= set(group["stimuli"][0])
    assert (group["prior"]["name"], group["resampling_unit"]) == ("weak", "observers")


def test_text_has_the_read_report_and_the_exclusions(run_command, study):
    status, output, errors = run_command(
        "scale", study, "--exclude", "o02", "--checks", "--prior", "scale_sd=2"
    )
    assert (status, errors) == (0, "")
    expected = ["Used 80 rows", "Left out: o02", "custom prior (scale_sd 2)", "3 observers"]
    for text in [*expected, "Split-half", "<i>wide</i> - narrow"]:
        assert text in output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["missing.csv"], "missing.csv: No such file"),
        (["--prior", "strong"], "--prior is 'strong'"),
        (["--prior", "scale_sd=1,scale_sd=2"], "distinct names"),
        (["--prior", "scale_sd=1e300"], "scale_sd"),
        (["--model", "case9"], "case9"),
        (["--model", "psychometric", "--uncertainty", "mcmc"], "no likelihood"),
        (["--model", "observers", "--uncertainty", "bootstrap"], "no bootstrap"),
        (["--interval", "paper", "--uncertainty", "mcmc"], "from the bootstrap"),
        (["--draws", "10000000000"], "--draws"),
        (["--seed", "-1"], "--seed"),
        (["--anchor", "nobody"], "'nobody' is not among"),
        (["--min-rt", "400"], "--min-rt needs each observer's response times"),
        (["--out", "table.pdf"], "must end in"),
        (["--report", "no/such/page.html"], "does not exist"),
        (["--winner", "second"], "--winner second has no effect"),
        (["--keys", "f", "j"], "--keys f j has no effect"),
        (["--sheet", "my data"], "--sheet 'my data' has no effect"),
        (["--encoding", "ascii"], "--encoding cp1252"),
        (["--draws", "100", "--uncertainty", "none"], "--draws does not apply"),
        (["--target-acceptance", "0.95"], "--target-acceptance applies only"),
        (["--stimuli", "."], "only with --report"),
        (["--question", "Which?"], "only with --report"),
        (["--show-observer-ids"], "only with --report"),
        (["--force"], "only with --out"),
    ],
)
def test_usage_error_gives_one_message_and_status_2(run_command, study, flags, message):
    status, output, errors = run_command("scale", study, *flags, "--json")
    assert (status, output, errors.count("Error")) == (2, "", 1)
    assert message in errors


def test_input_is_never_replaced(run_command, study, tmp_path):
    original = study.read_bytes()
    link = tmp_path / "link.csv"
    link.symlink_to(study)
    assert run_command("scale", study, "--out", link, "--force")[0] == 2
    with pytest.raises(thurstone.InputError, match="is an input"):
        thurstone.analyse(thurstone.read(study), uncertainty="none").save(study, force=True)
    assert study.read_bytes() == original


@pytest.mark.usefixtures("forbid_analysis")
@pytest.mark.parametrize(("flag", "name"), [("--out", "notes.csv"), ("--report", "index.html")])
def test_unrelated_file_is_refused_before_the_analysis(run_command, study, tmp_path, flag, name):
    (tmp_path / name).write_text("mine")
    status, _, errors = run_command("scale", study, flag, tmp_path / name)
    assert (status, (tmp_path / name).read_text()) == (2, "mine")
    assert "--force" in errors


@pytest.mark.usefixtures("forbid_analysis")
def test_directory_without_stimuli_is_refused_before_the_analysis(run_command, study, tmp_path):
    status, _, errors = run_command(
        "scale", study, "--report", tmp_path / "a.html", "--stimuli", tmp_path
    )
    assert status == 2
    assert "no image" in errors


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_own_table_is_replaced_without_force(run_scale, study, tmp_path, name):
    path = tmp_path / name
    path.write_text("mine")
    run_scale(study, "--out", path, "--force")
    previous = path.read_bytes()
    run_scale(study, "--out", path, "--uncertainty", "none")
    assert path.read_bytes() != previous
    run_scale(study, "--out", path, "--uncertainty", "none")


def test_labels_stay_text_in_tables(run_scale, study, tmp_path):
    groups = run_scale(study, "--out", tmp_path / "out.csv")
    with open(tmp_path / "out.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {row["label"] for row in rows} == {"'=1+1", *SPECIAL_LABELS} - {"=1+1"}
    stimuli = [stimulus for group in groups for stimulus in group["stimuli"]]
    assert [float(row["low"]) for row in rows] == [stimulus["low"] for stimulus in stimuli]

    workbook = tmp_path / "out.xlsx"
    run_scale(study, "--checks", "--out", workbook)
    with zipfile.ZipFile(workbook) as archive:
        assert not any(re.search(rb"<f[ >]", archive.read(name)) for name in archive.namelist())
    with CalamineWorkbook.from_path(workbook) as book:
        sheet_names = book.sheet_names
        _, *rows = book.get_sheet_by_name("stimuli", load_merged_cells=False).to_python()
    assert sheet_names == ["stimuli", "NDL differences", "observer checks", "pairs"]
    assert {row[1] for row in rows} == set(SPECIAL_LABELS)


@pytest.mark.slow
def test_report_is_one_page_in_which_labels_stay_text(run_scale, study, tmp_path):
    Image.new("RGB", (30, 20), "teal").save(tmp_path / "-3.png")
    flags = ["--report", tmp_path / "page.html", "--stimuli", tmp_path, "--show-observer-ids"]
    groups = run_scale(study, *flags, "--question", "<i>Which?</i>")
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert not page.tags & {"script", "i", "link"}
    assert {*SPECIAL_LABELS, "o02"} <= set(page.text)
    headings = ["Scale values", "Variance per stimulus", "Observers", "Checks", "Methods"]
    assert sorted(headings, key=page.text.index) == headings
    assert f"The NDL was {groups[0]['ndl']['estimate']:.2f}" in "".join(page.text)
    thumbnails = [text.removeprefix("data:image/png;base64,") for text in page.sources]
    images = [Image.open(io.BytesIO(base64.b64decode(text))) for text in thumbnails]
    assert [image.getpixel((0, 0)) for image in images] == [(0, 128, 128, 255)] * 2
    assert page.text.count("<i>Which?</i>") == 2


def test_labels_stay_text_in_notebook_tables(study):
    page = Page(thurstone.analyse(thurstone.read(study), checks=True)._repr_html_())
    assert "table" in page.tags
    assert not page.tags & {"script", "i"}
