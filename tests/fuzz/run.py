"""Runs atheris on each parser in turn: `python tests/fuzz/run.py [SECONDS] [TARGET ...]`.

SECONDS is the time for each. An input that crashes a parser, or that takes it more than a few
seconds, is saved in .build/fuzz.
"""

import argparse
import importlib.util
import multiprocessing
import os
import random
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
FINDINGS = TESTS.parent / ".build" / "fuzz"
sys.path.insert(0, str(TESTS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", nargs="?", type=int, default=10)
    parser.add_argument("targets", nargs="*")
    options = parser.parse_args()
    if options.seconds < 1:
        parser.error("seconds must be at least 1")
    if not importlib.util.find_spec("atheris"):
        parser.error("atheris is not installed: pip install atheris")
    import atheris

    with atheris.instrument_imports(include=["wherry"]):
        from fuzz.targets import TARGETS

    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"no target {', '.join(unknown)}; there are {', '.join(TARGETS)}")
    FINDINGS.mkdir(parents=True, exist_ok=True)
    names = options.targets or TARGETS
    failed = [name for name in names if not survives(name, TARGETS[name], options.seconds)]
    return "Failed: " + ", ".join(failed) if failed else 0


def survives(name, target, seconds):
    """In a process of its own, since libFuzzer never returns. A fork need not instrument again."""
    with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryFile() as log:
        arguments = name, target, seconds, Path(corpus), log.fileno()
        process = multiprocessing.get_context("fork").Process(target=fuzz, args=arguments)
        process.start()
        process.join()
        log.seek(0)
        lines = log.read().decode(errors="replace").splitlines()
    if process.exitcode:
        print(f"{name}: FAILED", *lines[-30:], sep="\n    ", flush=True)
    else:
        print(f"{name}: {lines[-1]}", flush=True)
    return process.exitcode == 0


def fuzz(name, target, seconds, corpus, log):
    import atheris
    from fuzz.mutation import mutated_tree

    def mutate(data, most_bytes, seed):
        changed = seed % 3 and mutated_tree(data, random.Random(seed))
        return changed[:most_bytes] if changed else atheris.Mutate(data, most_bytes)

    os.dup2(log, 1)
    os.dup2(log, 2)
    for number, seed in enumerate(target.seeds):
        (corpus / str(number)).write_bytes(seed)
    flags = [f"-max_total_time={seconds}", "-timeout=5", f"-artifact_prefix={FINDINGS}/{name}-"]
    atheris.Setup([sys.argv[0], *flags, str(corpus)], target.run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    sys.exit(main())
