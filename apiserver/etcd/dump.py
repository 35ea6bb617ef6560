"""Print all of etcd as of one revision, for `wherry snapshot save`.

The first line is that revision. Each other has a pair's own revision, and its key and value in
base64. Snapshots hold these lines, and a newer `wherry` reads them from an older cluster.
"""

import argparse
import asyncio
import sys
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

from wherry.api.errors import Unavailable

from .client import Compacted, Etcd


async def dump(urls: Sequence[str], credentials: Path) -> None:
    write = sys.stdout.buffer.write
    async with Etcd(urls, credentials) as etcd:
        revision = (await etcd.header(through_raft=etcd.is_replicated)).revision
        write(b"%d\n" % revision)
        async for pair in etcd.read_all(revision):
            write(b"%d %b %b\n" % (pair.mod_revision, b64encode(pair.key), b64encode(pair.value)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser("wherry.apiserver.etcd.dump")
    parser.add_argument("--credentials", type=Path, required=True, help="an API server's")
    parser.add_argument("urls", nargs="+")
    given = parser.parse_args()
    try:
        asyncio.run(dump(given.urls, given.credentials))
    except Unavailable as error:
        sys.exit(error.message)
    except Compacted:
        sys.exit("etcd dropped its history while it was being read. Try again.")
