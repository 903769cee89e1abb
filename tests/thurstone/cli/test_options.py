import dataclasses
import inspect

import pytest

import thurstone
from thurstone.cli.options import ReadFlags
from thurstone.cli.scale import SettingsFlags
from thurstone.io.read_options import ReadOptions


def get_field_names(dataclass):
    return {field.name for field in dataclasses.fields(dataclass)}


def test_every_parameter_of_read_is_a_flag():
    parameters = set(inspect.signature(thurstone.read).parameters) - {"source"}
    assert parameters == get_field_names(ReadOptions)
    assert parameters == get_field_names(ReadFlags) - {"min_rt", "exclude"}


def test_default_flags_equal_default_settings():
    assert thurstone.Settings(**SettingsFlags().parse_options()) == thurstone.Settings()


@pytest.mark.parametrize("name", ["scale", "cues", "plan"])
def test_each_reading_command_passes_its_flags_to_the_reader(run_command, tmp_path, name):
    (tmp_path / "data.csv").write_text("winner,loser\na,b\n")
    status, _, errors = run_command(name, tmp_path / "data.csv", "--trials", 5)
    assert status == 2
    assert "--trials 5 has no effect on data.csv" in errors
