from datetime import timedelta

import pytest

from wherry.api.times import (
    format_micro_time,
    format_time,
    human_duration,
    parse_duration,
    parse_time,
)

AGES = {-2: "<invalid>", -1: "0s", 119: "119s", 120: "2m", 185: "3m5s", 601: "10m"}
AGES |= {10_860: "3h1m", 47 * 3600: "47h", 51 * 3600: "2d3h", 731 * 86400: "2y1d"}


@pytest.mark.parametrize(("seconds", "expected"), AGES.items())
def test_ages_read_as_in_kubectl(seconds, expected):
    assert human_duration(timedelta(seconds=seconds)) == expected


@pytest.mark.parametrize(
    ("text", "seconds"), [("0", 0), ("1m30s", 90), ("-.5h", -1800), ("5ms", 0.005)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "5", "1d", "s", "1m 30s", "1e3s"])
def test_a_bad_duration_is_refused(text):
    with pytest.raises(ValueError, match="write it like 30s"):
        parse_duration(text)


def test_times_are_written_in_utc():
    moment = parse_time("2030-01-01T02:00:00.25+02:00")
    assert format_time(moment) == "2030-01-01T00:00:00Z"
    assert format_micro_time(moment) == "2030-01-01T00:00:00.250000Z"
