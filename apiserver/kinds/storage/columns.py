"""What the tables of volumes and of claims have in common."""

from collections.abc import Sequence
from typing import Any

from wherry.api.objects import is_deleting
from wherry.rules.volumes import class_of

from ...resource import Column
from ..reading import text_column

ACCESS_MODES = {
    "ReadWriteOnce": "RWO",
    "ReadOnlyMany": "ROX",
    "ReadWriteMany": "RWX",
    "ReadWriteOncePod": "RWOP",
}

STATUS = Column[Any](
    "Status",
    lambda thing, _: "Terminating" if is_deleting(thing) else thing["status"].get("phase", ""),
)
CLASS = Column[Any]("StorageClass", lambda thing, _: class_of(thing))
ATTRIBUTES = text_column("VolumeAttributesClass", "spec.volumeAttributesClassName", "<unset>")
MODE = text_column("VolumeMode", "spec.volumeMode", "<unset>", wide=True)


def short_modes(modes: Sequence[str]) -> str:
    return ",".join(short for mode, short in ACCESS_MODES.items() if mode in modes)
