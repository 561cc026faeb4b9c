"""The arithmetic of a load, with no clock."""

import math
import random

import pytest

from mcproof.display.terminal import View
from mcproof.features.load.driver import LoadCall, in_turn
from mcproof.features.load.statistics import ClientSaturation, Histogram, Memory
from mcproof.features.load.text import table


def histogram(seconds):
    times = Histogram()
    for each in seconds:
        times.add(each)
    return times


def test_a_percentile_is_never_below_the_true_one_and_within_half_a_percent():
    rng = random.Random(1)
    times = sorted(rng.lognormvariate(-3, 1.5) for _ in range(20_000))
    merged = histogram(times[::2])
    merged.merge(histogram(times[1::2]))

    for percent in (50, 90, 95, 99):
        true = times[math.ceil(len(times) * percent / 100) - 1] * 1000
        assert true - 0.001 <= merged.percentile(percent) <= true * 1.005 + 0.001
    assert merged.measures()["max_ms"] == round(times[-1] * 1000, 3)
    assert len(merged._buckets) < 2500


def test_no_times_give_no_percentiles_and_one_gives_itself():
    assert (Histogram().measures(), Histogram().percentile(95)) == ({}, 0)
    assert set(histogram([0.0123]).measures().values()) == {12.3}


def test_weighted_calls_are_spread_over_a_round():
    calls = [LoadCall(name, "tools/call", dict, weight) for name, weight in (("a", 4), ("b", 2), ("c", 1))]

    assert "".join(call.name for call in in_turn(calls)) == "abacaba"


@pytest.mark.parametrize(
    ("cpu", "lags", "latency", "scheduled", "why"),
    [
        (0.3, [0.001] * 100, 0.0002, True, ""),
        (0.95, [0.001] * 100, 0.0002, False, "it used 95% of its one core"),
        (0.3, [0.015] * 100, 0.02, False, "it ran 15 ms late at p50"),
        (0.3, [0.015] * 100, 0.5, False, ""),
        (0.3, [0.001] * 500 + [0.4], 0.3, True, "late at p99"),
        (0.3, [0.001] * 500 + [0.4], 0.3, False, ""),
    ],
)
def test_the_tester_is_the_bottleneck_when_its_core_is_full_or_its_lag_explains_the_times(
    cpu, lags, latency, scheduled, why
):
    saturation = ClientSaturation()
    saturation.note_work(cpu * 10, 10)
    for lag in lags:
        saturation.note_lag(lag)

    said = saturation.why_bottleneck(histogram([latency]), scheduled=scheduled)
    assert why in said and bool(why) == bool(said)


@pytest.mark.parametrize(("cpu", "sent", "too_fast"), [(0.5, 4000, True), (0.5, 9000, False), (0.02, 1, False)])
def test_a_rate_that_would_take_more_than_our_core_is_laid_to_us(cpu, sent, too_fast):
    saturation = ClientSaturation()
    saturation.note_work(cpu, 1)

    assert saturation.could_not_send(10_000, sent) is too_fast


def test_a_process_that_has_gone_has_no_memory():
    memory = Memory(2**22 + 12345)
    memory.sample()

    assert memory.measures() == {}


@pytest.mark.parametrize(
    "measures", [None, {"rate": "x", "tools": {"\x1b[2J": {"p50_ms": 10**400}}, "memory": {"a": 1}}]
)
def test_the_table_takes_measures_of_any_shape_and_escapes_names(measures):
    text = "\n".join(table(measures, View()))

    assert "- calls" in text and "\x1b" not in text


def test_one_long_stall_of_ours_excuses_the_longest_call():
    saturation = ClientSaturation()
    for lag in (*[0.0] * 5000, 0.6):
        saturation.note_lag(lag)

    assert "stalled for 600 ms" in saturation.why_bottleneck(histogram([*[0.001] * 5000, 0.6]), scheduled=False)
    assert saturation.why_bottleneck(histogram([*[0.001] * 5000, 5]), scheduled=False) == ""
