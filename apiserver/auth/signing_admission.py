"""Who may ask for a certificate, approve the request, and sign it."""

from wherry.api.errors import forbidden
from wherry.api.kinds import CERTIFICATE_SIGNING_REQUESTS as REQUESTS
from wherry.api.objects import dig

from ..admission.step import Change, step
from ..target import Target
from .signing_requests import read_subject
from .users import MASTERS, NODE_PREFIX, node_of, user_info

CLIENT_SIGNER = "kubernetes.io/kube-apiserver-client"
KUBELET_SIGNERS = ("kubernetes.io/kube-apiserver-client-kubelet", "kubernetes.io/kubelet-serving")


@step("CREATE", kinds=[REQUESTS])
async def stamp_requester(change: Change) -> None:
    """An approver goes by who asked, so the request's own word for that is thrown away."""
    claimed = ("username", "uid", "groups", "extra")
    spec = {k: v for k, v in dig(change.new, "spec", {}).items() if k not in claimed}
    change.new["spec"] = spec | user_info(change.call.user)


@step("CREATE", kinds=[REQUESTS])
async def restrict_subject(change: Change) -> None:
    signer = change.new["spec"]["signerName"]
    subject = read_subject(change.new["spec"]["request"])
    # Such a certificate could neither be revoked nor be limited by any role.
    if signer in (CLIENT_SIGNER, *KUBELET_SIGNERS) and MASTERS in subject.organizations:
        why = f"use of {signer} signer with {MASTERS} group is not allowed"
        raise forbidden(REQUESTS, change.key.name, why)
    node = node_of(change.call.user)
    if node and signer in KUBELET_SIGNERS and subject.common_names != [NODE_PREFIX + node]:
        why = f"can only create a node CSR with CN={NODE_PREFIX}{node}"
        raise forbidden(REQUESTS, change.key.name, why)


@step("UPDATE", kinds=[REQUESTS], subresources=["approval"])
async def may_approve(change: Change) -> None:
    await _require_right_over_signer(change, "approve")


@step("UPDATE", kinds=[REQUESTS], subresources=["status"])
async def may_sign(change: Change) -> None:
    if dig(change.new, "status", {}) != dig(change.old, "status", {}):
        await _require_right_over_signer(change, "sign")


async def _require_right_over_signer(change: Change, verb: str) -> None:
    signer = change.old["spec"]["signerName"]
    for name in signer, signer.partition("/")[0] + "/*":
        target = Target(verb, group=REQUESTS.group, plural="signers", name=name)
        if (await change.call.server.gate.decide(change.call.user, target)).allowed:
            return
    why = f'user not permitted to {verb} requests with signerName "{signer}"'
    raise forbidden(REQUESTS, change.key.name, why)
