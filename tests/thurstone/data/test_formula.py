import pytest

from thurstone import InputError
from thurstone.data.formula import format_term, parse_formula


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("~ 1 + a * log(`b c`)", ["a", "log(b c)", "a:log(b c)"]),
        ("(a + b + c)^2 - a:c", ["a", "b", "c", "a:b", "b:c"]),
        ("C(site) / dose.mg", ["C(site)", "C(site):dose.mg"]),
        ("`exit()` + größe", ["exit()", "größe"]),
    ],
)
def test_formula_expands_as_in_r(formula, expected):
    assert list(map(format_term, parse_formula(formula))) == expected


@pytest.mark.parametrize(
    "template",
    [
        "open({path}, 'w')",
        "{{open({path}, 'w')}}",
        "log(open({path}, 'w'))",
        "a + I(open({path}, 'w'))",
        "__import__('pathlib').Path({path}).touch()",
        "C(a, open({path}, 'w'))",
    ],
)
def test_python_in_a_formula_is_refused_and_does_not_run(tmp_path, template):
    path = tmp_path / "created"
    with pytest.raises(InputError, match="formula: "):
        parse_formula(template.format(path=repr(str(path))))
    assert not path.exists()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x", "not a right-hand side"),
        ("a + (", "not a right-hand side"),
        ("log(a b)", "not a right-hand side"),
        (".", "not a right-hand side"),
        ("a + (1 | observer)", "fixed terms only"),
        ("", "1 to 100 terms, and has 0"),
        ("2:a", "'2' is not a variable"),
        ("(a + b + c + d)**30", "powers 2 and 3"),
        ("*".join("abcdefghijklmnopqrstuvwxyz"), "up to 10 asterisks"),
        ("a+" * 1001, "up to 2,000 characters"),
    ],
)
def test_invalid_formula_is_refused_with_its_cause(formula, message):
    with pytest.raises(InputError, match=message):
        parse_formula(formula)
