from types import SimpleNamespace

from irnet_jax import IRNetError
from irnet_jax.cli.reporting import print_error


def test_flags_replace_parameters_but_not_quoted_values(capsys):
    option = SimpleNamespace(name="match", param_type_name="option", opts=["--match"])
    context = SimpleNamespace(command=SimpleNamespace(params=[option]))
    error = IRNetError("Found 'match'. Pass match A or match B.", parameter=("match", "match"))
    print_error(error, context)
    assert capsys.readouterr().err == "Error: Found 'match'. Pass --match A or --match B.\n"
