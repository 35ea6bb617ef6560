"""Write the table at the end of `docs/compatibility.md` from the rows that the API server warns by.

python tools/generate_compatibility.py [FOLDER]
"""

import sys
from collections import defaultdict
from pathlib import Path

from wherry.apiserver.kinds import autoscaling, ignored, infrastructure, network, storage

PAGE = Path(__file__).parents[1] / "docs/compatibility.md"
HEAD = "| Kind | Field | What happens |\n| --- | --- | --- |\n"


def table() -> str:
    paths = defaultdict(list)
    subjects = storage, network, autoscaling, infrastructure
    for row in (*ignored.rows(), *(row for subject in subjects for row in subject.IGNORED)):
        paths[row.kind, row.instead].append(row.path)
    return HEAD + "".join(
        f"| {kind} | {listed(paths[kind, instead])} | {instead[0].upper()}{instead[1:]} |\n"
        for kind, instead in sorted(paths, key=lambda pair: pair[0])
    )


def listed(paths: list[str]) -> str:
    if paths == [""]:
        return "All"
    parents = {path.rpartition(".")[0] for path in paths}
    if len(paths) > 3 and len(parents) == 1:
        names = ", ".join(f"`{path.rpartition('.')[2]}`" for path in paths)
        return f"In `{parents.pop()}`: {names}"
    return ", ".join(f"`{path}`" for path in paths)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else PAGE.parent
    (folder / PAGE.name).write_text(PAGE.read_text().partition(HEAD)[0] + table())
