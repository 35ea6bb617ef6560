"""Calls to a cluster's hub. Nothing secret is sent to one that the cluster's CA has not signed."""

import hashlib
import re
import ssl
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from wherry.api.errors import ApiError, Unauthorized, Unreachable
from wherry.client.blocking import BlockingClient
from wherry.client.config import Config
from wherry.client.protocol import Request
from wherry.failure import Failure

from .definition import HUB_NAME
from .endpoints import Endpoint

T = TypeVar("T")
PATIENCE_SECONDS = 15


class HubAway(Failure):
    """No hub of this cluster answers there."""


class Stranger(Failure):
    """The hub does not know this token or secret."""


@dataclass(frozen=True)
class HubClient:
    endpoint: Endpoint
    authority: bytes | None  # None trusts anybody, and is only for asking who is there.
    secret: str | None = None

    def ask(self, method: str, path: str, shape: type[T], body: object = None) -> T:
        try:
            return msgspec.convert(self.send(method, path, body), shape)
        except msgspec.ValidationError as error:
            raise self._no_hub(error) from error

    def send(self, method: str, path: str, body: object = None) -> Any:
        config = Config(
            f"https://{self.endpoint}",
            authority=self.authority,
            verify=self.authority is not None,
            server_name=HUB_NAME,
            token=self.secret,
        )
        request = Request(method, path, body=None if body is None else msgspec.json.encode(body))
        try:
            with BlockingClient(config, deadline_seconds=PATIENCE_SECONDS) as client:
                return client.send(request)
        except ApiError as error:
            if isinstance(error, Unreachable) and error.__cause__:  # Not the hub's word of its API.
                raise HubAway(
                    f"{error.message}. The cluster must be running with --listen, and no firewall "
                    f"may block TCP port {self.endpoint.port}."
                ) from error
            if self.authority is None:  # Its words are a stranger's.
                raise self._no_hub(f"it says {error.code}") from error
            refusal = Stranger if isinstance(error, Unauthorized) else Failure
            raise refusal(error.message) from error
        except ValueError as error:
            raise self._no_hub(error) from error

    def _no_hub(self, why: object) -> Failure:
        return HubAway(
            f"what answers at {self.endpoint} is no cluster's hub, or that of another version of "
            f"wherry: {why}"
        )


def pinned_authority(hub: Endpoint, pin: str) -> bytes:
    """The CA that the hub shows, if it is the one that `pin` names."""
    if not re.fullmatch("sha256:[0-9a-f]{64}", pin):
        raise Failure(f"--ca-pin takes sha256: and 64 hexadecimal digits, not {pin!r}")
    return matching(HubClient(hub, None).ask("GET", "/authority", str), pin, hub)


def matching(shown: str, pin: str, hub: Endpoint) -> bytes:
    """Written anew from the bytes that were hashed, so that no second certificate slips in."""
    if (der := _der(shown)) is None or _pin(der) != pin:
        raise Failure(
            f"the CA at {hub} is not the one that --ca-pin names, so the token was not sent. Check "
            "that the line is whole and the address right. If so, something poses as the cluster."
        )
    return ssl.DER_cert_to_PEM_cert(der).encode()


def pin_of(authority: bytes) -> str:
    return _pin(ssl.PEM_cert_to_DER_cert(authority.decode()))


def _pin(der: bytes) -> str:
    return f"sha256:{hashlib.sha256(der).hexdigest()}"


def _der(text: str) -> bytes | None:
    try:
        return ssl.PEM_cert_to_DER_cert(text)
    except ValueError:
        return None
