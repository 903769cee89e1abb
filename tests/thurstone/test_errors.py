import math
import pickle

import pytest

from thurstone.errors import InputError, Parameter, check_integer, check_number, require_extra


def test_input_error_keeps_its_parameters_through_a_prefix_and_pickling():
    error = InputError("Use ", Parameter("uncertainty", "none"), " for {a}.").with_prefix("x: ")
    error = pickle.loads(pickle.dumps(error))
    assert (str(error), error.parameter) == ("x: Use uncertainty='none' for {a}.", "uncertainty")
    assert (
        error.format_message(lambda p: f"--{p.name} {p.value}")
        == "x: Use --uncertainty none for {a}."
    )


@pytest.mark.parametrize("value", [0, 4, 2.0, True, "2", None])
def test_check_integer_names_the_parameter_and_its_range(value):
    with pytest.raises(InputError, match=r"^repeats must be an integer in \[1, 3\], got "):
        check_integer("repeats", value, 1, 3)


@pytest.mark.parametrize("value", [0, 1, math.nan, math.inf, "0.5"])
def test_check_number_refuses_exclusive_bounds_and_non_finite_values(value):
    check_number("power", 0.5, 0, 1, exclusive=True)
    with pytest.raises(InputError, match=r"^power must be a number in \(0, 1\), got "):
        check_number("power", value, 0, 1, exclusive=True)


def test_require_extra_names_the_missing_module_and_the_extra():
    with pytest.raises(InputError, match=r"absent_module is not installed.*\[collect\]"):
        require_extra("collect", "math", "absent_module")
