import random

import pytest

from console.adding.rhythm import Rhythm, find_rhythm
from console.schedule.schedule import parse_schedule
from tests.records.samples import T0


def runs_on(expression, count=40, zone="UTC", delay=20):
    rng, slots = random.Random(1), parse_schedule((expression,), zone).forward(T0 - 90 * 86400)
    return [next(slots) + rng.uniform(0, delay) for _ in range(count)]


@pytest.mark.parametrize(
    "expression",
    [
        *("* * * * *", "*/5 * * * *", "7-59/15 * * * *", "17 * * * *", "0 */6 * * *", "30 1-23/4 * * *", "0 3 * * *"),
        *("0 8,17 * * *", "45 6 * * 1-5", "0 9 * * 1,3", "0 4 * * 0", "0 2 1 * *", "0 9,10,11,12 * * 1-5"),
    ],
)
def test_a_schedule_is_found_again_despite_a_miss_and_a_run_by_hand(expression):
    times = runs_on(expression, zone="Europe/Berlin")
    times[20] += (times[21] - times[20]) * 0.53
    del times[30]
    assert find_rhythm(times, "Europe/Berlin") == Rhythm(expression)


def test_one_missed_day_is_not_taken_for_a_day_off():
    times = runs_on("0 3 * * *", count=10)
    del times[5]
    assert find_rhythm(times, "UTC") == Rhythm("0 3 * * *")


def test_runs_with_a_random_delay_get_the_grace_that_they_need():
    rhythm = find_rhythm(runs_on("0 3 * * *", delay=1500), "UTC")
    assert (rhythm.schedule.split()[1:], rhythm.grace) == (["3", "*", "*", "*"], "40m")


def test_runs_that_drift_have_an_interval():
    assert find_rhythm([T0 + number * 2820 for number in range(30)], "UTC") == Rhythm("every 47m")


@pytest.mark.parametrize("hours", [[], [0, 24], [0, 1.3, 9.1, 31.7, 33.4, 80.9]])
def test_few_or_uneven_runs_have_no_rhythm(hours):
    assert find_rhythm([T0 + hour * 3600 for hour in hours], "UTC") is None
