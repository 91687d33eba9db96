import pytest

from console.schedulers.cron.dialect import CRONIE, DEBIAN
from console.schedulers.cron.fields import parse_times
from console.schedulers.cron.syntax import as_logged, parse_crontab


def parse(text, dialect=DEBIAN, user_column=False):
    return parse_crontab(text, dialect, user_column=user_column)


@pytest.mark.parametrize(
    ("written", "debian", "cronie"),
    [
        ("0 6 * * 6-7", "0 6 * * 6-7", "0 6 * * 6-7"),
        ("*/25 * * jan-MAR mon,Fri", "*/25 * * jan-MAR mon,Fri", "*/25 * * jan-MAR mon,Fri"),
        ("0 0 * * sat-sun", None, "0 0 * * sat-sun"),
        ("0 0 * * fri-mon", None, None),
        ("0 22-2,5 * * *", "0 5 * * *", "0 5 * * *"),
        ("0 0 9-2 * 1", "0 0 * * 1", "0 0 * * 1"),
        ("0 0 9-2,* * 1", "0 0 1-31 * 1", "0 0 1-31 * 1"),
        ("5-5/2 0 * * *", "5 0 * * *", "5 0 * * *"),
        ("0~30 4 * * *", "0 4 * * *", "0 4 * * *"),
        ("0 0 * * 1#1,3", "0 0 * * 1", "bad day-of-week"),
        ("~ 4 * * *", "bad minute", "0 4 * * *"),
        *((text, "bad minute", "bad minute") for text in ("0/5 * * * *", "*/0 * * * *", "60 * * * *", "1,,2 * * * *")),
        *((f"0 0 {day} * *", "bad day-of-month", "bad day-of-month") for day in ("L", "1L", "?", "0")),
        *((f"0 0 * * {day}", "bad day-of-week", "bad day-of-week") for day in ("8", "Monday")),
        ("@DAILY", "bad time specifier", "bad time specifier"),
        ("@reboot", "@reboot", "@reboot"),
    ],
)
def test_fields_mean_what_each_cron_does(written, debian, cronie):
    for dialect, expected in ((DEBIAN, debian), (CRONIE, cronie)):
        if expected and expected.startswith("bad"):
            with pytest.raises(ValueError, match=expected):
                parse_times(written.split(), dialect)
        else:
            assert parse_times(written.split(), dialect).expression == expected


def test_a_random_minute_is_delay_for_cronie_and_a_mistake_for_debian():
    assert parse_times(["10~40", "4", "*", "*", "*"], CRONIE)[:2] == ("10 4 * * *", 1800)
    (problem,) = parse_times(["10~40", "4", "*", "*", "*"], DEBIAN).problems
    assert problem.message == "cron reads the minute 10~40 as 10"


@pytest.mark.parametrize(
    ("command", "shell", "stdin"),
    [
        (r'dump --day "$(date +\%F)"', 'dump --day "$(date +%F)"', None),
        ("notify%hello", "notify", "hello\n"),
        (r"mail 'a%b'%c\%d", "mail 'a", "b'\nc%d\n"),
        (r"echo 'c\\d' e\nf", r"echo 'c\d' e\nf", None),
    ],
)
def test_percent_signs_and_backslashes(command, shell, stdin):
    (line,), _ = parse(f"0 0 * * * {command}\n")
    assert (line.command, line.stdin) == (shell, stdin)


def test_cronie_keeps_a_doubled_backslash_and_takes_its_own_flags():
    (line,), _ = parse("-0 0 * * * root -n echo 'c\\\\d'\n", CRONIE, user_column=True)
    assert (line.user, line.command, line.logged) == ("root", "echo 'c\\\\d'", False)


def test_a_variable_a_job_and_a_comment():
    (line,), mistakes = parse('MODE = "a b"\n0 0 * * * /opt/b --n=2 --tag "x #1"\n  # 1 2 * * * /opt/old\nLATER=1\n')
    assert (line.env, line.command, line.number, mistakes) == ({"MODE": "a b"}, '/opt/b --n=2 --tag "x #1"', 2, [])


@pytest.mark.parametrize(
    ("text", "debian", "cronie"),
    [
        ("A=\n", "A= has no value", None),
        ("A=''\n", None, None),
        ('A="b" c\n', "don't enclose it", "don't enclose it"),
        ("export A=b\n", "bad minute", "bad minute"),
        ("0 0 * * * x", "no newline", "no newline"),
        ("0 0 * * * x\n# the end", None, None),
        ("\r\n", "bad minute", "bad minute"),
        (f"0 0 * * * {'x' * 998}\n", None, None),
        (f"0 0 * * * {'x' * 999}\n", "longer than 998", None),
    ],
)
def test_lines_that_each_cron_refuses(text, debian, cronie):
    for dialect, expected in ((DEBIAN, debian), (CRONIE, cronie)):
        reasons = [mistake.reason for mistake in parse(text, dialect)[1]]
        assert [expected in reason for reason in reasons] == ([True] if expected else [])


def test_blanks_inside_quotes():
    assert [parse('A="b "\n@daily x\n', dialect)[0][0].env["A"] for dialect in (DEBIAN, CRONIE)] == ["b", "b "]


def test_the_log_spells_a_command_its_own_way():
    assert as_logged("true café\ttab\r") == r"true caf\303\251^Itab^M"
