"""Reads the manifests in one folder of a branch.

The address, the branch and the folder are a stranger's text, and so is all in the repository. So
git gets no shell, and nothing is checked out: a file is read by its hash, and no path in a commit
ever names a file of ours.
"""

import os
import re
import subprocess
from pathlib import PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

from wherry.client.manifests import EXTENSIONS, Manifest, manifests_in
from wherry.failure import Failure

DEADLINE_SECONDS = 60
MOST_BYTES = 4 * 2**20
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_ALLOW_PROTOCOL": "git:http:https",  # Others read local files, or run commands.
    "GIT_TERMINAL_PROMPT": "0",
}


class Commit(NamedTuple):
    revision: str
    manifests: list[Manifest]


def read(address: str, branch: str, folder: str) -> Commit:
    if not re.fullmatch(r"\w[\w./-]*", branch):  # In a refspec, `:` and `*` have meanings.
        raise Failure(f"{branch!r} is not the name of a branch")
    with TemporaryDirectory() as store:
        git(store, "init", "--bare", "--template=")
        git(store, "fetch", "--quiet", "--depth=1", "--", address, f"refs/heads/{branch}")
        revision = git(store, "rev-parse", "FETCH_HEAD").decode().strip()
        listing = git(store, "ls-tree", "-r", "-z", "--long", revision).decode(errors="replace")
        manifests = []
        for path, blob in files_in(listing, folder).items():
            manifests += manifests_in(git(store, "cat-file", "blob", blob), path)
    if not manifests:  # More likely a slip than a wish to delete everything.
        raise Failure(f"there are no manifests in the folder {folder!r} of {revision[:12]}")
    return Commit(revision, manifests)


def files_in(listing: str, folder: str) -> dict[str, str]:
    """The hash of each manifest below `folder`, by its path. `listing` is from `git ls-tree`."""
    files, total_bytes = {}, 0
    for entry in filter(None, listing.split("\0")):
        details, path = entry.split("\t", 1)
        mode, _, blob, size = details.split()
        if PurePosixPath(path).is_relative_to(folder) and path.endswith(EXTENSIONS):
            if not mode.startswith("100"):
                raise Failure(f"{path} is a link, and links are not followed")
            files[path] = blob
            total_bytes += int(size)
    if total_bytes > MOST_BYTES:
        raise Failure(f"the manifests in {folder!r} are larger than {MOST_BYTES} bytes")
    return files


def git(store: str, verb: str, *words: str) -> bytes:
    command = ["git", f"--git-dir={store}", verb, *words]
    try:
        done = subprocess.run(
            command, env=ENVIRONMENT, capture_output=True, timeout=DEADLINE_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        raise Failure(f"git {verb} took more than {DEADLINE_SECONDS} s") from error
    if done.returncode:
        raise Failure(f"git {verb} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
