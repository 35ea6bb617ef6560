"""Print each member's condition as JSON. `wherry status` runs this, as it needs no API server."""

import argparse
import asyncio
import json
from dataclasses import asdict
from pathlib import Path

from .client import API_SERVERS_FILES
from .survey import survey

MEMBERS_FILES = ("ca.crt", "tls.key", "tls.crt")

if __name__ == "__main__":
    parser = argparse.ArgumentParser("wherry.apiserver.etcd")
    parser.add_argument("--credentials", type=Path, required=True, help="a server's or a member's")
    parser.add_argument("urls", nargs="+")
    given = parser.parse_args()
    is_servers = (given.credentials / API_SERVERS_FILES[0]).exists()
    files = API_SERVERS_FILES if is_servers else MEMBERS_FILES
    found = asyncio.run(survey(given.urls, given.credentials, files))
    print(json.dumps([asdict(found[url]) for url in given.urls]))
