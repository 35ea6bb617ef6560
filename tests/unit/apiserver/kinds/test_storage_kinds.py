import random
from datetime import UTC, datetime

import pytest
from support.kind_samples import edited, mutated
from support.placement import stamp
from support.storage import a_claim, a_class, a_volume

from wherry.apiserver.kinds.storage import RESOURCES
from wherry.apiserver.schema.conform import conform
from wherry.apiserver.schema.model import builtin_schema
from wherry.rules.volumes import IS_DEFAULT, default_class

BY_KIND = {each.kind.name: each for each in RESOURCES}
SIZE = "spec.resources.requests.storage"
CLAIM, VOLUME, CLASS = a_claim(), a_volume(on="a"), a_class()
BOUND = edited(a_claim(volumeName="v", phase="Bound"), {"status.capacity.storage": "1Gi"})


def written(sent, old=None):
    resource = BY_KIND[sent["kind"]]
    new = conform(builtin_schema(sent["apiVersion"], sent["kind"]), edited(sent, {}), [])
    old = old and written(old)[0]
    resource.default(new)
    resource.prepare(new, old)
    return new, [fault.field for fault in resource.validate(new, old)]


@pytest.mark.parametrize(
    ("sample", "changes", "at"),
    [
        (CLAIM, {SIZE: "0"}, "spec.resources[storage]"),
        (VOLUME, {"spec.hostPath": None}, "spec"),
        (VOLUME, {"spec.hostPath.path": "/a/../b"}, "spec.hostPath.path"),
        (VOLUME, {"spec.local.path": "/a"}, "spec.local"),
        (a_volume(local={"path": "/a"}), {}, "spec.nodeAffinity"),
        (VOLUME, {"spec.capacity.cpu": "1"}, "spec.capacity"),
        (VOLUME, {"spec.accessModes": ["ReadWriteOncePod", "ReadOnlyMany"]}, "spec.accessModes"),
        (CLASS, {"reclaimPolicy": "Recycle"}, "reclaimPolicy"),
        (CLASS, {"allowedTopologies": [{}]}, "allowedTopologies[0].matchLabelExpressions"),
    ],
)
def test_a_fault_is_named_by_its_field(sample, changes, at):
    assert written(edited(sample, changes))[1] == [at]


@pytest.mark.parametrize(
    ("old", "changes", "faults"),
    [
        (CLAIM, {"spec.volumeName": "v", "spec.storageClassName": "late"}, []),
        (a_claim(storageClassName=""), {"spec.storageClassName": "late"}, ["spec"]),
        (CLAIM, {SIZE: "2Gi"}, ["spec"]),
        (CLAIM, {SIZE: str(2**30)}, []),
        (BOUND, {SIZE: "2Gi"}, []),
        (BOUND, {SIZE: "1Mi"}, [SIZE]),
        (BOUND, {"spec.volumeName": "w"}, ["spec"]),
        (VOLUME, {"spec.persistentVolumeReclaimPolicy": "Delete"}, []),
        (VOLUME, {"spec.hostPath.path": "/etc"}, ["spec.persistentvolumesource"]),
        (VOLUME, {"spec.nodeAffinity": None}, ["nodeAffinity"]),
        (CLASS, {"allowVolumeExpansion": True}, []),
        (CLASS, {"provisioner": "example.com/other"}, ["provisioner"]),
    ],
)
def test_what_may_change(old, changes, faults):
    assert written(edited(old, changes), old)[1] == faults


@pytest.mark.parametrize(
    ("thing", "fields"),
    [
        (CLAIM, []),
        (VOLUME, []),
        (a_claim(volumeMode="Block"), ["spec.volumeMode"]),
        (
            a_claim(dataSource={"kind": "PersistentVolumeClaim", "name": "a"}),
            ["spec.dataSourceRef"],
        ),
        (edited(VOLUME, {"spec.hostPath": None, "spec.nfs.path": "/"}), ["spec.nfs"]),
        (a_class(parameters={"type": "ssd"}), ["parameters"]),
        (a_class(provisioner="example.com/other", parameters={"type": "ssd"}), []),
    ],
)
def test_what_is_not_acted_on_is_warned_of(thing, fields):
    warnings = BY_KIND[thing["kind"]].warn(written(thing)[0])
    assert [text.partition(":")[0] for text in warnings] == fields


@pytest.mark.parametrize("sample", [BOUND, VOLUME, CLASS], ids=lambda each: each["kind"])
def test_any_damage_is_accepted_or_refused_and_what_is_accepted_can_be_shown(sample):
    dice, resource, verdicts = random.Random(1), BY_KIND[sample["kind"]], set()
    for _ in range(200):
        damaged = mutated(sample, dice, 3) | {"metadata": sample["metadata"]}
        thing, faults = written(damaged, dice.choice([None, sample]))
        verdicts.add(not faults)
        if not faults:
            cells = [column.cell(thing, datetime.now(UTC)) for column in resource.columns]
            assert all(isinstance(each, str | bool) for each in (*cells, *resource.warn(thing)))
    assert verdicts == {True, False}


def test_the_default_is_a_users_newest_class_and_else_the_built_in_one():
    def marked(name, made, mark="true"):
        changes = {"metadata.creationTimestamp": stamp(made)}
        return edited(a_class(name, notes={IS_DEFAULT: mark}), changes)

    standard = marked("standard", 9)
    assert default_class([marked("off", 10, "false")]) is None
    assert default_class([standard, marked("off", 10, "false")]) == "standard"
    assert default_class([standard, marked("a", 1), marked("c", 2), marked("b", 2)]) == "b"
