import contextlib
import os
import resource

import pytest
from matplotlib.figure import Figure

from renders.outputs import MANIFEST_NAME, OutputError, prepare_output

COMMAND = "irnet predict"


def write_output(path, content=b"result", **options):
    prepare_output(path, **{"command": COMMAND} | options).write_bytes(content)


@contextlib.contextmanager
def limit_file_size(num_bytes):
    """Makes writes past `num_bytes` fail, as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (num_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_rerun_replaces_own_output_and_keeps_permissions(tmp_path):
    path = tmp_path / "new" / "a.csv"
    write_output(path, b"first")
    path.chmod(0o600)
    write_output(path, b"second")
    assert path.read_bytes() == b"second"
    assert path.stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(path.parent)) == [MANIFEST_NAME, "a.csv"]


def test_unrelated_or_edited_file_is_replaced_only_with_force(tmp_path):
    write_output(tmp_path / "edited.npy")
    for path in (tmp_path / "edited.npy", tmp_path / "unrelated.npy"):
        path.write_bytes(b"ground truth")
        with pytest.raises(OutputError, match="--force"):
            prepare_output(path, command=COMMAND)
        assert path.read_bytes() == b"ground truth"
        write_output(path, force=True)
        assert path.read_bytes() == b"result"


@pytest.mark.parametrize("change", [{"source": "b/IMG_1.png"}, {"command": "irnet show"}])
def test_output_of_another_source_or_command_is_refused(tmp_path, change):
    write_output(tmp_path / "IMG_1.npy", source="a/IMG_1.png")
    write_output(tmp_path / "IMG_1.npy", source="b/../a/IMG_1.png")
    with pytest.raises(OutputError, match="--force"):
        write_output(tmp_path / "IMG_1.npy", **{"source": "a/IMG_1.png"} | change)


def test_input_is_never_replaced(tmp_path):
    write_output(input_path := tmp_path / "a.png")
    (tmp_path / "symbolic.png").symlink_to(input_path)
    (tmp_path / "hard.png").hardlink_to(input_path)
    for name in ("a.png", "symbolic.png", "hard.png"):
        for options in ({"source": input_path}, {"inputs": ["absent", input_path]}):
            with pytest.raises(OutputError, match="is an input"):
                write_output(tmp_path / name, force=True, **options)


def test_file_created_after_the_check_is_not_replaced(tmp_path):
    output = prepare_output(tmp_path / "a.json", command=COMMAND)
    output.path.write_text("notes")
    with pytest.raises(OutputError, match="--force"):
        output.write_bytes(b"result")


def test_invalid_destination_is_refused_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match="not a directory"):
        prepare_output(tmp_path / "file" / "a.png", command=COMMAND)
    with pytest.raises(OutputError, match="not a regular file"):
        prepare_output(tmp_path, command=COMMAND, force=True)


def test_failed_write_keeps_the_earlier_output(tmp_path):
    write_output(path := tmp_path / "a.csv", b"complete")
    with pytest.raises(OutputError, match=r"Cannot write .*a\.csv"), limit_file_size(1000):
        write_output(path, bytes(2000))
    assert path.read_bytes() == b"complete"
    assert sorted(os.listdir(tmp_path)) == [MANIFEST_NAME, "a.csv"]
    write_output(path)


@pytest.mark.parametrize(
    ("suffix", "signature"),
    [("PNG", b"\x89PNG"), ("jpg", b"\xff\xd8"), ("pdf", b"%PDF"), ("svg", b"<?xml")],
)
def test_figure_format_follows_the_suffix(tmp_path, suffix, signature):
    path = tmp_path / f"figure.{suffix}"
    for _ in range(2):
        prepare_output(path, command=COMMAND).write_figure(Figure(figsize=(1, 1)))
    assert path.read_bytes().startswith(signature)
