"""What a request for logs means: its options, and which run of the container it is for. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from wherry.api.errors import BadRequest
from wherry.api.objects import dig, name_of
from wherry.api.times import parse_time
from wherry.api.types import Pod, PodStatus

from .facts import containers_by_name, status_of
from .runtime import LogQuery, Run

WHY_WAITING = {
    "ErrImagePull": "image can't be pulled",
    "ImagePullBackOff": "trying and failing to pull image",
}


@dataclass(frozen=True)
class LogRequest:
    query: LogQuery
    previous: bool
    limit_bytes: int | None


def parse_request(options: Mapping[str, str], now: datetime) -> LogRequest:
    def flag(name: str) -> bool:
        return options.get(name, "false").lower() not in ("false", "0")

    def number(name: str, least: int) -> int | None:
        if (text := options.get(name)) is None:
            return None
        if not (text.isascii() and text.isdecimal() and len(text) < 20 and int(text) >= least):
            raise BadRequest(f"{name} must be a whole number, at least {least}, not {text!r}")
        return min(int(text), 2**62)

    since = None
    if seconds := number("sinceSeconds", 1):
        since = now - timedelta(seconds=min(seconds, now.timestamp()))
    if text := options.get("sinceTime"):
        if since:
            raise BadRequest("at most one of `sinceTime` or `sinceSeconds` may be specified")
        try:
            since = parse_time(text)
        except ValueError:
            since = None
        if not since or not since.tzinfo:
            raise BadRequest(f"sinceTime must be a time in RFC 3339 form, not {text!r}")
    query = LogQuery(flag("follow"), since, number("tailLines", 0), flag("timestamps"))
    return LogRequest(query, flag("previous"), number("limitBytes", 1))


def run_to_read(pod: Pod, status: PodStatus, name: str, runs: Sequence[Run], previous: bool) -> Run:
    """While a container waits to be restarted, its last run is both current and previous."""
    which = f'container "{name}" in pod "{name_of(pod)}"'
    if name not in containers_by_name(pod):
        raise BadRequest(f"container {name} is not valid for pod {name_of(pod)}")
    waiting = dig(status_of(status, name), "state.waiting")
    if previous:
        runs = runs if waiting and runs and runs[0].exit else runs[1:]
        if not runs:
            raise BadRequest(f"previous terminated {which} not found")
    if not runs:
        reason = (waiting or {}).get("reason", "ContainerCreating")
        raise BadRequest(f"{which} is waiting to start: {WHY_WAITING.get(reason, reason)}")
    if runs[0].lost:
        raise BadRequest(f"unable to retrieve container logs for {runs[0].id}")
    return runs[0]
