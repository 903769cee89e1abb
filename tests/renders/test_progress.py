import pytest

from renders import progress


@pytest.mark.parametrize(
    ("show", "expected"), [(True, ["Task 25% [1]", "Task 100% [4]"]), (False, [])]
)
def test_track_logs_first_and_last_report(show, expected, capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    with progress.track("Task", 4, show=show) as report:
        for completed in range(1, 5):
            report(completed, f"[{completed}]")
    assert capsys.readouterr().err.splitlines() == expected
