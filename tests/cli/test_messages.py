import pytest

from hslba.cli.messages import replace_arguments_with_flags


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ('Pass where="answer.corr".', "Pass --where answer.corr."),
        ('Pass where={"Zone Type": "key"}.', "Pass --where 'Zone Type=key'."),
        ("where=['rt', {'b': [1, 'x]']}]", "--where rt --where b=1 --where 'b=x]'"),
        ("Name it with `trial=`, or `keep_columns`.", "Name it with --trial, or --keep-column."),
        ('`keep_columns=["age", "sex"]`', "--keep-column age --keep-column sex"),
        ('chance=["a", "b"], or chance=[]', "--chance a,b, or --chance None"),
        ("Pass time_scale=2.5.", "Pass --time-scale 2.5."),
        ("participant=None and correlated=True", "--participant None and --correlated"),
        ("random_seed=3; deadline=...", "--seed 3; --deadline ..."),
        ("No column 'trial=1' where a value is.", "No column 'trial=1' where a value is."),
    ],
)
def test_python_arguments_become_flags(message, expected):
    assert replace_arguments_with_flags(message) == expected
