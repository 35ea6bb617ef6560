"""Runs clients and workloads on a cluster with --ha through seeded faults, and checks the history.

Histories are kept in .build/chaos, and after a failure so are the components' logs.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from chaos import history
from chaos.checker import check
from chaos.plants import PLANTS
from chaos.schedule import schedule
from chaos.trial import chaos_cluster, summary, trial

from wherry.cluster.definition import components

KEPT = Path(__file__).resolve().parents[2] / ".build" / "chaos"
MOST_SHOWN = 10


def main():
    parser = argparse.ArgumentParser("make chaos", description=__doc__)
    add = parser.add_argument
    add("--seeds", type=seeds, default="1", help="such as 7, 1-10 or 2,5. They share a cluster")
    add("--seconds", type=int, default=60, help="of faults, for each seed")
    add("--plant", choices=PLANTS, action="append", default=[], help="break a promise on purpose")
    add("--check", type=Path, metavar="HISTORY", help="only judge this file again")
    options = parser.parse_args()
    if options.seconds < 10:
        parser.error("--seconds must be at least 10, or no fault may fit")
    if options.check:
        try:
            return not passes(options.check.name, history.load(options.check))
        except (OSError, ValueError) as error:
            parser.error(f"cannot read the history {options.check}: {error}")
    KEPT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, chaos_cluster(Path(folder)) as cluster:
        passed = False
        try:
            passed = all(run(cluster, seed, options) for seed in options.seeds)
        finally:
            if not passed:
                for each in components(cluster.runner.settings):
                    (KEPT / f"{each}.log").write_text(cluster.runner.log(each, None))
                print(f"The logs and the history are in {KEPT}")
    return not passed


def run(cluster, seed, options):
    began, plants = time.monotonic(), [PLANTS[each] for each in options.plant]
    records = trial(cluster, seed, schedule(seed, options.seconds), plants)
    history.save(records, KEPT / f"seed-{seed}.jsonl")
    return passes(f"seed {seed}, in {time.monotonic() - began:.0f} s", records)


def passes(title, records):
    breaches = check(records)
    print(f"{title}: {'FAILED' if breaches else 'passed'}. {summary(records)}", flush=True)
    for breach, evidence in breaches[:MOST_SHOWN]:
        print(f"  {breach}: {evidence}")
    if len(breaches) > MOST_SHOWN:
        print(f"  and {len(breaches) - MOST_SHOWN} more")
    for each in history.only(history.Fault, records) if breaches else ():
        print(f"  from {each.began:.1f} s to {each.ended:.1f} s: {each.how} {each.component}")
    return not breaches


def seeds(text):
    ranges = [each.partition("-") for each in text.split(",")]
    if not (found := [n for a, _, b in ranges for n in range(int(a), int(b or a) + 1)]):
        raise ValueError(text)
    return found


if __name__ == "__main__":
    sys.exit(main())
