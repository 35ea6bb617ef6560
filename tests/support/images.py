"""The image of examples/Dockerfile, built again only when what its programs run has changed."""

import hashlib

from wherry.cluster import image
from wherry.cluster.base_image import has_image

from .clusters import ROOT

NAME = "wherry/examples:1"
INPUTS = [
    "examples/Dockerfile",
    "examples/gitops/*.py",
    "examples/sidecar-injection/*.py",
    "wherry/*.py",
    "wherry/api/*.*",
    "wherry/client/*.py",
    "wherry/cluster/certificates.py",
    "wherry/cluster/requirements.txt",
]


def ensure_examples_image(engine):
    contents = [path.read_bytes() for pattern in INPUTS for path in sorted(ROOT.glob(pattern))]
    built = f"wherry/examples:{hashlib.sha256(b''.join(contents)).hexdigest()[:12]}"
    if not has_image(engine, built):
        bases = {"WHERRY": image.ensure_image(engine, print)}
        engine.images.build(
            path=str(ROOT / "examples"),
            tag=built,
            buildargs=bases,
            network_mode="host",
            forcerm=True,
        )
    engine.api.tag(built, *NAME.split(":"))
