"""Runs `wherry` and kubectl, and gives what they said in a form that can be compared."""

import io
import re
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest import mock

from wherry.cli.main import main

WHERRY = [sys.executable, "-m", "wherry.cli"]


class Said(NamedTuple):
    code: int
    out: str
    err: str

    def __str__(self):
        return f"{self.out}{self.err}exit {self.code}\n"


def run_wherry(*arguments, stdin=b""):
    """In this process, which saves starting Python some hundred times."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    given = {"argv": ["wherry", *map(str, arguments)], "stdin": io.TextIOWrapper(io.BytesIO(stdin))}
    with mock.patch.multiple(sys, **given), redirect_stdout(out), redirect_stderr(err):
        try:
            code = main()
        except SystemExit as stop:
            code = stop.code
    return Said(code or 0, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def run_kubectl(kubectl, *arguments):
    done = subprocess.run([kubectl, *map(str, arguments)], capture_output=True, timeout=60)
    return Said(done.returncode, done.stdout.decode(), done.stderr.decode())


def ageless(said):
    """An age may tick between two commands. Its column stays as wide, so widths still count."""
    out = re.sub(r"\b[0-9]+[ms]([0-9]+s)?( {2,}|$)", _blank, said.out, flags=re.MULTILINE)
    return said._replace(out=out)


def _blank(age):
    return "AGE".ljust(len(age[0])) if age[2] else "AGE"
