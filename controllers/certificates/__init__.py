"""Signs approved CertificateSigningRequests, and deletes old ones. It approves none."""

import asyncio
import secrets
from datetime import datetime
from ipaddress import ip_address
from urllib.parse import urlsplit

from wherry.api.kinds import CERTIFICATE_SIGNING_REQUESTS as REQUESTS
from wherry.api.objects import Json, Key, conditions_of, uid_of, version_of, with_condition
from wherry.api.times import format_time
from wherry.api.types import CertificateSigningRequest
from wherry.client.config import Config
from wherry.client.controller import Controller, itself

from ..context import Context, Loop
from ..edits import write_status
from .life_cycle import KUBELET_SERVING, awaits_signature, discard_at

HANDSHAKE_SECONDS = 10


def setup(context: Context) -> Loop:
    client, requests = context.client, context.informers.of(REQUESTS)

    async def reconcile(key: Key) -> datetime | None:
        if (request := requests.get(key)) is None:
            return None
        if awaits_signature(request):
            status = {**request["status"], **await _outcome(context, request)}
            await write_status(client, REQUESTS, request, status)
        elif (due := discard_at(request)) > context.now():
            return due
        else:
            await client.delete(REQUESTS, key, uid=uid_of(request), version=version_of(request))
        return None

    controller = Controller("certificates", reconcile, workers=1, now=context.now)
    controller.watch(requests, itself)
    return controller


async def _outcome(context: Context, request: CertificateSigningRequest) -> Json:
    from .signing import Authority, Refused, issue  # Most clusters never need `cryptography`.

    spec, now, read = request["spec"], context.now(), context.settings.credential
    serving = spec["signerName"] == KUBELET_SERVING
    reserved = await _server_names(context.client.config) if serving else set()
    authority = Authority.load(read("ca.crt"), read("ca.key"))
    try:
        return {"certificate": issue(spec, authority, reserved, secrets.randbits(128) + 1, now)}
    except Refused as refusal:
        failed = {
            "type": "Failed",
            "status": "True",
            "reason": "SignerValidationFailure",
            "message": str(refusal),
            "lastUpdateTime": format_time(now),
        }
        return {"conditions": with_condition(conditions_of(request), failed, now)}


async def _server_names(config: Config) -> set[str]:
    """The names and addresses in the certificate that the API server shows now."""
    url = urlsplit(config.server)
    async with asyncio.timeout(HANDSHAKE_SECONDS):
        _, connection = await asyncio.open_connection(
            url.hostname, url.port or 443, ssl=config.tls(), server_hostname=config.server_name
        )
    names = connection.get_extra_info("peercert")["subjectAltName"]
    connection.close()
    return {str(ip_address(name)) if sort == "IP Address" else name.lower() for sort, name in names}
