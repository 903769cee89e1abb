"""The examples in the scaling manual run, and their own assertions hold."""

import re
import shlex
import shutil
from pathlib import Path

import msgspec
import pytest
from doc_examples import DOCS_DIRECTORY, read_page, run_page

import thurstone
from thurstone import cli
from thurstone.study.config import load_study
from thurstone.study.page_text import PageText


def extract_code(name, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", read_page(name), re.DOTALL | re.MULTILINE)
    assert blocks
    return "\n".join(blocks)


def find_undocumented(names, text):
    """Returns the names that `text` does not show as a whole code span or as a call."""
    return [name for name in names if not re.search(rf"`{name}[`(]", text)]


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_command(capsys):
    """Runs a command that must succeed silently, and returns its standard output."""

    def run_and_capture(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            cli.run(list(map(str, arguments)))
        output, errors = capsys.readouterr()
        assert (exit_info.value.code, errors) == (0, "")
        return output

    return run_and_capture


def test_first_result_is_as_printed(run_command):
    Path("seas.csv").write_text(extract_code("scaling.md", "csv"))
    command_line, expected = extract_code("scaling.md", "console").split("\n", 1)
    assert run_command(*shlex.split(command_line)[2:]) == expected
    exec(extract_code("scaling.md", "python"), {})
    assert {path.name for path in Path().glob("[!.]*")} == {"seas.csv", "scale.pdf", "scale.xlsx"}


def test_each_layout_command_matches_the_canonical_table(run_command, shared, monkeypatch):
    # Equal wins imply equal scales, and comparing them compiles nothing.
    def format_wins(data, **_):
        groups = data.groups()
        return [(group.name, group.labels, group.wins().toarray().tolist()) for group in groups]

    monkeypatch.setattr("thurstone.cli.scale.analyse", format_wins)
    commands = re.findall(r"\| `thurstone scale (\S+)(.*?)`", read_page("scaling-files.md"))
    assert len(commands) == 10
    for name, flags in commands:
        (path,) = (shared / "comparisons").glob(f"*/{name}")
        expected = run_command("scale", path.with_name("canonical.csv"))
        assert run_command("scale", path, *flags.split()) == expected


@pytest.mark.slow
def test_jax_examples_recover_their_scale():
    exec(extract_code("scaling-jax.md", "python"), {"__name__": "example"})


def test_scaling_tutorial_intervals_cover_the_simulated_ndls():
    shutil.copy(DOCS_DIRECTORY / "tutorials" / "simulated_gloss.csv", ".")
    results = run_page("tutorials/scaling.md")["analysis"].results
    for light, true_ndl in {"spot": 2.4, "diffuse": 1.2}.items():
        assert results[light].ndl.low < true_ndl < results[light].ndl.high


def test_collecting_tutorial_recovers_the_order_of_the_stimuli():
    result = run_page("tutorials/collecting.md")["result"]
    assert result.scale.sort_index().is_monotonic_increasing
    assert thurstone.read("trials.csv").num_trials == 240


def test_pair_selection_example_recovers_its_scale():
    run_page("planning.md")


def test_study_files_load_and_every_text_key_is_documented():
    for name in ("large/a.png", "large/b.png", "small/a.png", "small/b.png", "small/c.png"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    run_page("studies.md")
    assert load_study(Path("study.toml")).num_trials == 4 * (1 + 3) + 2 * 3 + 1
    assert load_study(Path("dutch.toml")).text.start == "Begin"
    keys = [field.encode_name for field in msgspec.structs.fields(PageText)]
    assert find_undocumented(keys, read_page("studies.md")) == []
