import errno
import os
import stat

import pandas as pd
import pytest
from matplotlib.figure import Figure

from thurstone import InputError
from thurstone.io.outputs import (
    EXPORT_TABLE,
    MANIFEST_NAME,
    PLAN_FIGURE,
    SCALE_REPORT,
    SCALE_TABLE,
    check_output,
    write_atomically,
)
from thurstone.io.writers import write_figure, write_html, write_tables

KINDS = [SCALE_TABLE, SCALE_REPORT, PLAN_FIGURE, EXPORT_TABLE]
KINDS_AND_SUFFIXES = [(kind, suffix) for kind in KINDS for suffix in kind.suffixes]


def build_table():
    return pd.DataFrame({"label": ["é"], "scale": [1]})


def write_output(path, kind, **options):
    output = check_output(path, kind, **options)
    if kind is PLAN_FIGURE:
        write_figure(output, Figure((1, 1)))
    elif kind is SCALE_REPORT:
        write_html(output, "<p>report</p>")
    else:
        write_tables(output, {"table": build_table()})


def write_user_file(path):
    """Writes a valid file of the same format, as another program would."""
    table = build_table().assign(notes="mine")
    if path.suffix in PLAN_FIGURE.suffixes:
        Figure((2, 1)).savefig(path)
    elif path.suffix == ".xlsx":
        table.to_excel(path, index=False)
    else:
        table.to_csv(path, index=False, sep="\t" if path.suffix == ".tsv" else ",")


@pytest.mark.parametrize(("kind", "suffix"), KINDS_AND_SUFFIXES)
def test_only_own_output_is_replaced_without_force(tmp_path, kind, suffix):
    path = tmp_path / f"output{suffix}"
    write_user_file(path)
    original = path.read_bytes()
    with pytest.raises(InputError, match="force=True"):
        write_output(path, kind)
    assert path.read_bytes() == original

    write_output(path, kind, force=True)
    assert path.read_bytes() != original
    write_output(path, kind)
    assert sorted(os.listdir(tmp_path)) == [MANIFEST_NAME, path.name]

    edited = path.read_bytes() + b"\n"
    path.write_bytes(edited)
    with pytest.raises(InputError, match="not an unmodified output"):
        write_output(path, kind)
    assert path.read_bytes() == edited


def test_earlier_output_is_not_replaced_under_another_name(tmp_path):
    write_output(tmp_path / "trials.csv", EXPORT_TABLE)
    backup = (tmp_path / "trials.csv").rename(tmp_path / "backup.csv")
    with pytest.raises(InputError, match="force=True"):
        check_output(backup, EXPORT_TABLE)


@pytest.mark.parametrize("suffix", SCALE_TABLE.suffixes)
def test_another_commands_output_is_not_replaced(tmp_path, suffix):
    write_output(tmp_path / f"trials{suffix}", EXPORT_TABLE)
    with pytest.raises(InputError, match="not an unmodified output of thurstone scale"):
        check_output(tmp_path / f"trials{suffix}", SCALE_TABLE)


@pytest.mark.parametrize("link_fn", [os.symlink, os.link])
def test_input_is_not_replaced_even_with_force(tmp_path, link_fn):
    source = tmp_path / "input.csv"
    write_output(source, SCALE_TABLE)
    link_fn(source, tmp_path / "link.csv")
    with pytest.raises(InputError, match="is an input"):
        check_output(tmp_path / "link.csv", SCALE_TABLE, inputs=[source], force=True)


def test_file_created_after_the_check_is_not_replaced(tmp_path):
    output = check_output(tmp_path / "page.html", SCALE_REPORT)
    output.path.write_text("mine")
    with pytest.raises(InputError, match="force=True"):
        write_html(output, "<p>report</p>")
    assert output.path.read_text() == "mine"


def test_replacement_keeps_permissions_and_symbolic_links(tmp_path):
    target, link = tmp_path / "target.csv", tmp_path / "link.csv"
    target.touch(mode=0o600)
    link.symlink_to(target)
    write_output(link, EXPORT_TABLE)
    assert link.is_symlink()
    assert target.stat().st_size > 0
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_full_disk_leaves_every_file_unchanged(tmp_path, monkeypatch):
    old, new = tmp_path / "old.csv", tmp_path / "new.csv"
    old.write_text("900 trials")
    synced_descriptors = []

    def fail_on_second_file(descriptor):
        synced_descriptors.append(descriptor)
        if len(synced_descriptors) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail_on_second_file)
    with pytest.raises(InputError, match=r"new\.csv cannot be written: No space left"):
        write_atomically([(old, b"102 trials"), (new, b"more")])
    assert (os.listdir(tmp_path), old.read_text()) == (["old.csv"], "900 trials")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("table.pdf", "must end in"),
        ("missing/table.csv", "does not exist"),
        ("directory.csv", "not a regular file"),
        pytest.param("x" * 300 + ".csv", "too long", id="long-name"),
    ],
)
def test_unusable_path_is_refused(tmp_path, name, message):
    (tmp_path / "directory.csv").mkdir()
    with pytest.raises(InputError, match=message):
        check_output(tmp_path / name, SCALE_TABLE, force=True)
