"""From what the kubelets say of their pods to the values of pods and of other objects. Pure.

An object's value is the sum over its pods. A sum with a part missing would look like less load,
and could scale something down, so then there is no value, and the error says what is missing.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wherry.api.errors import NotFound, Unavailable
from wherry.api.metrics import SeriesReport, wants_scraping
from wherry.api.objects import name_of
from wherry.api.types import Pod
from wherry.rules.pods import is_alive, is_ready

# By the pod's name: its report, or why its kubelet gave none.
Answers = Mapping[str, SeriesReport | str]


class Value(NamedTuple):
    amount: float
    at: float
    window_seconds: float


def value_of(pods: Sequence[Pod], answers: Answers, label_value: str | None = None) -> Value | None:
    """With `label_value`, only the series that have it count."""
    parts = []
    for pod in pods:
        if isinstance(report := answers.get(name_of(pod), ""), str):
            continue
        for key, amount in report["totals"].items():
            if label_value in (None, key):
                parts.append(Value(amount, report["at"], report["window_seconds"]))
    if not parts:
        return None
    amounts, times, windows = zip(*parts, strict=True)
    return Value(sum(amounts), min(times), max(windows))


def check_whole(pods: Sequence[Pod], answers: Answers, metric: str) -> None:
    """A pod that never had the metric is no gap, whatever is wrong with it."""
    for pod in pods:
        answer = answers.get(name_of(pod), "")
        why = answer if isinstance(answer, str) else answer["offered"] and answer["problem"]
        if why and is_alive(pod) and is_ready(pod):
            raise Unavailable(f"the sum of {metric} would lack the pod {name_of(pod)}: {why}")


def missing(metric: str, subject: str, pods: Sequence[Pod], answers: Answers) -> NotFound:
    why = _why(metric, [pod for pod in pods if wants_scraping(pod)], answers)
    return NotFound(
        f"the server could not find the metric {metric} for {subject}: "
        + (why if pods else "there are no such pods")
    )


def _why(metric: str, scraped: Sequence[Pod], answers: Answers) -> str:
    if not scraped:
        return 'no pod in question has the annotation prometheus.io/scrape: "true"'
    said = {name_of(pod): answers.get(name_of(pod), "it is not running") for pod in scraped}
    reports = [answer for answer in said.values() if not isinstance(answer, str)]
    if any(report["offered"] and not report["problem"] for report in reports):
        return "none of its series has the labels asked for and a finite value"
    for name, answer in said.items():
        if why := answer if isinstance(answer, str) else answer["problem"]:
            return f"pod {name}: {why}"
    if metric.endswith("_total"):
        return f"a counter is served as a rate, so ask for {metric.removesuffix('_total')}"
    return "no pod in question offers it"
