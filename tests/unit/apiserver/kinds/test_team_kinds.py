"""Validation of the teams' kinds, the bounds of a LimitRange, and the Pod Security standards."""

import random
from datetime import UTC, datetime

import pytest
from support.kind_samples import BY_KIND, SAMPLES, mutated, written

from wherry.apiserver.kinds.teams import RESOURCES
from wherry.apiserver.kinds.teams.limit_admission import breaches_of_claim, breaches_of_pod, fill_in
from wherry.apiserver.kinds.teams.pod_security.policy import PREFIX, Standard, standard
from wherry.rules.quotas import usage_of

NOW = datetime(2030, 1, 1, tzinfo=UTC)
VERSIONS = {"PodDisruptionBudget": "policy/v1", "PriorityClass": "scheduling.k8s.io/v1"}


@pytest.fixture(autouse=True)
def our_kinds(monkeypatch):
    for each in RESOURCES:
        monkeypatch.setitem(BY_KIND, (each.kind.api_version, each.kind.name), each)


def of_kind(kind, name="x", **fields):
    return {
        "apiVersion": VERSIONS.get(kind, "v1"),
        "kind": kind,
        "metadata": {"name": name},
        **fields,
    }


def limits(**item):
    return of_kind("LimitRange", spec={"limits": [{"type": "Container", **item}]})


def quota(**spec):
    return of_kind("ResourceQuota", spec=spec)


def budget(**spec):
    return of_kind("PodDisruptionBudget", spec=spec)


def pod(container=None, **spec):
    containers = [{"name": "c", "resources": {}, **(container or {})}]
    return {"metadata": {}, "spec": {"containers": containers, **spec}}


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (quota(hard={"storage": "1"}), "must be a standard resource for quota"),
        (quota(hard={"pods": "1500m"}), "must be an integer"),
        (quota(hard={"cpu": "1"}, scopes=["BestEffort"]), "unsupported scope applied to resource"),
        (quota(scopes=["Terminating", "NotTerminating"]), "conflicting scopes"),
        (limits(min={"cpu": "2"}, max={"cpu": "1"}), "min value 2 is greater than max value 1"),
        (limits(type="Pod", default={"cpu": "1"}), "may not be specified when `type` is 'Pod'"),
        (limits(maxLimitRequestRatio={"cpu": "0.5"}), "ratio 500m is less than 1"),
        (budget(minAvailable=1, maxUnavailable=1), "cannot be both set"),
        (budget(minAvailable="101%"), "must not be greater than 100%"),
        (of_kind("PriorityClass", value=10**9 + 1), "maximum allowed value"),
        (of_kind("PriorityClass", "system-mine", value=1), "not a known system priority class"),
    ],
)
def test_what_is_refused(given, problem):
    assert any(problem in fault.message for fault in written(given)[1])


@pytest.mark.parametrize(
    "sample",
    [
        quota(hard={"pods": "1"}),
        limits(max={"cpu": "1"}),
        budget(),
        of_kind("PriorityClass", value=1),
    ],
)
def test_any_object_is_accepted_or_refused(sample):
    dice, verdicts = random.Random(0), set()
    for _ in range(60):
        thing, faults = written(mutated(sample, dice, dice.choice([1, 3, 8])))
        verdicts.add(not faults)
        for column in BY_KIND[sample["apiVersion"], sample["kind"]].columns if not faults else ():
            assert isinstance(column.cell(thing, NOW), str | int)
    assert verdicts == {True, False}


def test_any_valid_pod_can_be_judged():
    dice, judged = random.Random(0), 0
    sample = next(each for each in SAMPLES.values() if each["kind"] == "Pod")
    for _ in range(100):
        thing, faults = written(mutated(sample, dice, 2))
        if not faults:
            judged += 1
            assert usage_of("pods", thing, NOW).amounts["count/pods"]
            assert Standard("restricted", "latest").violations(thing)
            assert list(breaches_of_pod(thing, limits(type="Pod", min={"cpu": "1M"})))
    assert judged


def test_defaults_fill_only_gaps_and_say_so():
    given = pod({"resources": {"requests": {"cpu": "2"}}})
    fill_in(given, limits(default={"cpu": "3"}, defaultRequest={"cpu": "1", "memory": "1Mi"}))
    resources = {"requests": {"cpu": "2", "memory": "1Mi"}, "limits": {"cpu": "3"}}
    assert given["spec"]["containers"][0]["resources"] == resources
    (note,) = given["metadata"]["annotations"].values()
    assert note.endswith("set: memory request for container c; cpu limit for container c")


@pytest.mark.parametrize(
    ("item", "breach"),
    [
        ({"min": {"cpu": "1"}, "max": {"cpu": "3"}}, ""),
        ({"min": {"cpu": "2"}}, "minimum cpu usage per Container is 2, but request is 1"),
        ({"max": {"memory": "1Mi"}}, "is 1Mi.  No limit is specified"),
        ({"type": "Pod", "max": {"cpu": "2"}}, "maximum cpu usage per Pod is 2, but limit is 3"),
        ({"maxLimitRequestRatio": {"cpu": "2"}}, "but provided ratio is 3.000000"),
    ],
)
def test_bounds(item, breach):
    given = pod({"resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "3"}}})
    found = list(breaches_of_pod(given, limits(**item)))
    assert [each.endswith(breach) for each in found] == [True] * bool(breach)


def test_bounds_of_a_claim():
    claim = {"spec": {"resources": {"requests": {"storage": "2Gi"}}}}
    (found,) = breaches_of_claim(
        claim, limits(type="PersistentVolumeClaim", max={"storage": "1Gi"})
    )
    assert found.endswith("per PersistentVolumeClaim is 1Gi, but request is 2Gi")


def hardened(spec=None, **context):
    safe = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    of_pod = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    return pod({"securityContext": safe | context}, **{"securityContext": of_pod, **(spec or {})})


@pytest.mark.parametrize(
    ("given", "baseline", "restricted"),
    [
        (hardened(), [], []),
        (hardened(privileged=True), ["privileged"], ["privileged"]),
        (hardened(runAsUser=0), [], ["runAsUser=0"]),
        (hardened(runAsNonRoot=False), [], ["runAsNonRoot != true"]),
        (hardened({"securityContext": {}}), [], ["runAsNonRoot != true", "seccompProfile"]),
        (hardened(capabilities={"add": ["CHOWN"]}), [], ["unrestricted capabilities"]),
        (hardened(seccompProfile={"type": "Unconfined"}), ["seccompProfile"], ["seccompProfile"]),
        (hardened(procMount="Unmasked"), ["procMount"], ["procMount"]),
        (hardened(seLinuxOptions={"user": "u"}), ["seLinuxOptions"], ["seLinuxOptions"]),
        (
            hardened({"volumes": [{"name": "v", "hostPath": {}}]}),
            ["hostPath volumes"],
            ["restricted volume types"],
        ),
    ],
)
def test_standards(given, baseline, restricted):
    for level, reasons in (("baseline", baseline), ("restricted", restricted)):
        assert [each.reason for each in Standard(level, "latest").violations(given)] == reasons


def test_a_version_pins_the_checks():
    probing = pod({"livenessProbe": {"tcpSocket": {"host": "h"}}})
    assert not Standard("baseline", "v1.33").violations(probing)
    assert Standard("baseline", "v1.34").violations(probing)
    assert not Standard("restricted", "v1.22").violations(hardened(runAsUser=0))


@pytest.mark.parametrize(
    ("labels", "mode", "expected"),
    [
        ({}, "enforce", ("privileged", "latest")),
        ({"enforce": "odd", "enforce-version": "odd"}, "enforce", ("restricted", "latest")),
        ({"enforce": "baseline", "enforce-version": "v1.30"}, "warn", ("baseline", "v1.30")),
        ({"enforce": "baseline", "warn": "privileged"}, "warn", ("privileged", "latest")),
    ],
)
def test_labels(labels, mode, expected):
    assert standard({PREFIX + key: value for key, value in labels.items()}, mode) == expected
