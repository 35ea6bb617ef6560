"""Judges a history. It does no I/O, and trusts no single witness.

Every state that anyone saw has a version, so together they give one log of changes. Each rule then
holds some witnesses against that log. A write with an unknown outcome is in the log if anyone saw
its effect, and no rule needs it to be there, or not to be.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from itertools import accumulate, combinations, pairwise
from math import inf

from .history import Life, Oddity, Read, Recovery, Watch, Write, only


def check(records):
    """Each breach, as a pair: its sort, and the evidence."""
    log = Log(records)
    return [(breach, text) for breach, rule in RULES.items() for text in rule(records, log)]


class Log:
    def __init__(self, records):
        writes = only(Write, records)
        self.sightings = [
            *((each.ended, each.result) for each in writes if each.result),
            *((each.ended, state) for each in only(Read, records) for state in each.found),
            *(event for each in only(Watch, records) for event in each.events),
        ]
        self.sightings.sort(key=lambda each: each[0])
        self.changes = {state.version: state for _, state in reversed(self.sightings)}
        self.of_key = defaultdict(list)
        for version in sorted(self.changes):
            self.of_key[self.changes[version].key].append(self.changes[version])
        self._newest = list(accumulate((state.version for _, state in self.sightings), max))
        self._deletes_sent = {}
        for each in sorted(writes, key=lambda each: -each.began):
            if not each.token and each.outcome != "refused":
                self._deletes_sent[each.after] = each.began

    def known_before(self, time):
        """The highest version that any client had seen."""
        count = bisect_left(self.sightings, time, key=lambda each: each[0])
        return self._newest[count - 1] if count else 0

    def at(self, key, version):
        """The object as it was then, or None."""
        states = self.of_key.get(key, ())
        count = bisect_right(states, version, key=lambda each: each.version)
        return states[count - 1] if count and states[count - 1].tokens else None

    def may_be_deleted(self, state, time=inf):
        """A delete names its version. One may have happened with nobody there to see it."""
        return self._deletes_sent.get(state.version, inf) < time


def no_write_is_lost(records, log):
    for state in {state for _, state in log.sightings}:
        if state != (other := log.changes[state.version]):
            yield f"one version is both {other} and {state}"
    for states in log.of_key.values():
        for old, new in pairwise(states):
            keeps = new.tokens[: len(old.tokens)] == old.tokens
            if not keeps and not log.may_be_deleted(old):
                yield f"{old} became {new}"
    for write in (each for each in only(Write, records) if each.result):
        if write.token and write.token not in write.result.tokens[-1:]:
            yield f"{write.token} was acknowledged with {write.result}"
        old = log.at(write.key, write.result.version - 1)
        made_anew = old and write.after == 0 and log.may_be_deleted(old)
        if old and write.after not in (None, old.version) and not made_anew:
            yield f"a write meant for version {write.after} replaced {old}"
    for read in only(Read, records):
        if read.final:
            yield from _behind(read, log)


def no_write_is_made_up(records, log):
    """Nor made twice, nor made though it was refused."""
    allowed = {(x.key, x.token) for x in only(Write, records) if x.outcome != "refused"}
    made = Counter()
    for key, states in log.of_key.items():
        before = ()
        for state in states:
            grown = state.tokens[: len(before)] == before
            made.update((key, token) for token in state.tokens[len(before) if grown else 0 :])
            before = state.tokens
    for (key, token), times in made.items():
        if (key, token) not in allowed:
            yield f"{key} has {token}, which was refused or never sent"
        elif times > 1:
            yield f"{token} was added to {key} {times} times"


def no_read_is_stale(records, log):
    for read in only(Read, records):
        if not read.final:
            yield from _behind(read, log)
    for write in only(Write, records):
        if write.result and write.result.version <= (known := log.known_before(write.began)):
            yield f"{write.result} was written after version {known} had been seen"


def _behind(read, log):
    """It must show all that anyone knew when it began. A list must show just one moment."""
    known, found = log.known_before(read.began), {each.key: each for each in read.found}
    for key in (x for x in log.of_key if read.scope in (x, x.partition("/")[0])):
        got, due = found.get(key), log.at(key, max(known, read.version))
        if got is None:
            # A get has no version of its own, so it may have met any later delete.
            later = [] if read.version else [x for x in log.of_key[key] if x.version > known]
            sound = not due or any(log.may_be_deleted(x, read.ended) for x in [due, *later])
        else:
            sound = got == due or (not read.version and got.version > known)
        if not sound:
            yield f"a read of {read.scope} at {read.began:.3f} s gave {got}, and not {due}"


def watches_are_complete_and_in_order(records, log):
    for watch in only(Watch, records):
        states = [state for _, state in watch.events]
        versions = [watch.since, *(each.version for each in states)]
        name = f"a watch of {watch.kind} from {watch.since}"
        for old, new in pairwise(versions):
            if new <= old:
                yield f"{name} brought {new} after {old}"
        for version in sorted(log.changes.keys() - versions):
            missed = log.changes[version]
            if watch.since < version <= watch.until and missed.key.startswith(f"{watch.kind}/"):
                yield f"{name} missed {missed}"
        for state in states:  # A change that nobody saw has still left its token.
            old = log.at(state.key, state.version - 1)
            if old and old.version <= watch.since and log.may_be_deleted(old):
                continue  # It may have gone before the watch began.
            if state.tokens and state.tokens[:-1] != (old.tokens if old else ()):
                yield f"{name} went from {old} to {state}"


def no_identity_runs_twice(records, _):
    for one, other in combinations(only(Life, records), 2):
        shared = min(one.ended, other.ended) - max(one.began, other.began)
        if one.pod == other.pod and shared > 0:
            yield f"{one.pod} ran on {one.node} and on {other.node} for {shared:.2f} s"


def the_workloads_converge(records, _):
    for each in only(Recovery, records):
        yield from (f"after {each.seconds:.0f} s, {lack}" for lack in each.lacks)


def faults_explain_every_error(records, _):
    return (f"at {each.at:.3f} s, {each.what}" for each in only(Oddity, records))


def there_is_evidence(records, _):
    """An empty history would keep every other promise."""
    wanted = {
        "acknowledged write": any(each.result for each in only(Write, records)),
        "read": any(not each.final for each in only(Read, records)),
        "final read": any(each.final for each in only(Read, records)),
        "event": any(each.events for each in only(Watch, records)),
        "container": only(Life, records),
        "recovery": only(Recovery, records),
    }
    return (f"the history has no {name}" for name, found in wanted.items() if not found)


RULES = {
    "lost write": no_write_is_lost,
    "made-up write": no_write_is_made_up,
    "stale read": no_read_is_stale,
    "broken watch": watches_are_complete_and_in_order,
    "twins": no_identity_runs_twice,
    "no convergence": the_workloads_converge,
    "odd answer": faults_explain_every_error,
    "no evidence": there_is_evidence,
}
