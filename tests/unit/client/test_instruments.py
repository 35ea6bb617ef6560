from support.metrics import families

from wherry.client.instruments import MOST_SERIES, Counter, Histogram, exposed


def test_a_histogram_reads_back_as_prometheus_expects():
    histogram = Histogram("test_seconds", "Help.", "name", bounds=(1, 2))
    for value in 0.5, 1, 1.5, 9:
        histogram.observe(value, 'a "b"\n')
    read = families(exposed([histogram.family()]).decode())
    buckets = {labels["le"]: value for labels, value in read["test_seconds_bucket"]}
    assert buckets == {"1": 2, "2": 3, "+Inf": 4}
    assert read["test_seconds_sum"] == [({"name": 'a "b"\n'}, 12)]


def test_series_are_bounded_and_nothing_goes_uncounted():
    counter = Counter("test_total", "Help.", "name")
    for number in range(MOST_SERIES + 50):
        counter.add(str(number))
    read = families(exposed([counter.family()]).decode())["test_total"]
    assert (len(read), read[-1]) == (MOST_SERIES + 1, ({"name": "other"}, 50))
