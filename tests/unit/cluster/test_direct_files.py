import json

import pytest

from wherry.cluster.direct_files import LABEL, mounts, sole_layers
from wherry.cluster.mounts import Mount

LABELS = {LABEL: json.dumps({"/usr/sbin/dockerd": 1, "/opt/wherry": 2})}
FOLDERS = {"UpperDir": "/store/top", "LowerDir": "/store/middle:/store/base"}


def image(driver, labels=LABELS):
    return {"Config": {"Labels": labels}, "GraphDriver": driver}


def test_what_two_layers_add_to_is_left_to_the_overlay():
    listing = "0/usr/lib/python3.13\n1/usr/lib/python3.13\n2/opt/venv\n"
    assert sole_layers(listing) == {"/opt/venv": 2}


def test_each_path_is_mounted_read_only_from_its_layer():
    assert mounts(image({"Name": "fuse-overlayfs", "Data": FOLDERS})) == [
        Mount("/store/middle/usr/sbin/dockerd", "/usr/sbin/dockerd", True),
        Mount("/store/top/opt/wherry", "/opt/wherry", True),
    ]


@pytest.mark.parametrize(
    "inspected",
    [
        pytest.param(image({"Name": "overlay2", "Data": FOLDERS}), id="the kernel's overlay"),
        pytest.param(image(None), id="containerd's store"),
        pytest.param(image({"Name": "fuse-overlayfs", "Data": FOLDERS}, None), id="another image"),
    ],
)
def test_nothing_is_mounted_where_it_is_not_needed_or_not_known(inspected):
    assert mounts(inspected) == []
