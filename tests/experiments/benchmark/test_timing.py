import sys

import pytest

from experiments.benchmark.timing import format_speedup_row, measure_process


def test_speedup_is_relative_to_fastest_peer():
    row = format_speedup_row("fit", {"slow": 2.0, "ours": 0.0625, "fast": 0.25})
    assert list(row.values()) == ["fit", "62.5 ms", "fast 0.25 s, slow 2 s", "4×"]


def test_measure_process_reports_stdout_and_peak_memory_of_child():
    result = measure_process([sys.executable, "-Sc", "print(len(b'x' * 2**26))"])
    assert result.stdout == f"{2**26}\n"
    assert 64 < result.peak_megabytes < 100


def test_measure_process_rejects_unexpected_status():
    with pytest.raises(RuntimeError, match="status 1, expected 0: no input"):
        measure_process([sys.executable, "-Sc", "raise SystemExit('no input')"])
