"""A `clientConfig`: where a webhook is, and who vouches for its certificate. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, urlsplit

from wherry.api.names import dns_subdomain
from wherry.api.objects import Json, Key, Object

from ..field_errors import FieldError, invalid, required

HTTPS_PORT = 443
_FORM = "; desired format: https://host[/path]"


@dataclass(frozen=True)
class Endpoint:
    host: str  # The name that its certificate must have.
    port: int
    path: str = ""
    service: Key | None = None  # Without one, `host` is connected to directly.
    ca_bundle: str = ""  # PEM in base64. Without one, the machine's own authorities count.

    @classmethod
    def of(cls, config: Object) -> Self:
        """From a valid `clientConfig`, or from the `spec` of an APIService."""
        bundle = config.get("caBundle") or ""
        if service := config.get("service"):
            key = Key(service["namespace"], service["name"])
            port, path = service.get("port", HTTPS_PORT), service.get("path", "")
            return cls(f"{key.name}.{key.namespace}.svc", port, path, key, bundle)
        url = urlsplit(config["url"])
        path = quote(url.path, safe="/%:@!$&'()*+,;=")
        return cls(url.hostname or "", url.port or HTTPS_PORT, path, None, bundle)

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def default_client_config(config: Json) -> None:
    if "service" in config:
        config["service"].setdefault("port", HTTPS_PORT)


def validate_client_config(config: Object, at: str) -> Iterator[FieldError]:
    if ("url" in config) == ("service" in config):
        yield required(at, "exactly one of url or service is required")
    elif "url" in config:
        yield from _url_faults(config["url"], f"{at}.url")
    else:
        yield from _service_faults(config["service"], f"{at}.service")


def port_faults(port: int, at: str) -> Iterator[FieldError]:
    if not 0 < port < 1 << 16:
        yield invalid(at, port, "port is not valid: must be between 1 and 65535, inclusive")


def _url_faults(text: str, at: str) -> Iterator[FieldError]:
    try:
        url = urlsplit(text)
        if not text.isprintable() or " " in url.netloc or url.port == 0:
            raise ValueError("invalid character or port")
    except ValueError as error:
        yield required(at, f"url must be a valid URL: {error!s:.200}{_FORM}")
        return
    if url.scheme != "https":
        yield invalid(at, url.scheme, f"'https' is the only allowed URL scheme{_FORM}")
    if not url.hostname:
        yield invalid(at, "", f"host must be specified{_FORM}")
    if "@" in url.netloc:
        user = url.netloc.rpartition("@")[0]
        yield invalid(at, user, "user information is not permitted in the URL")
    if url.fragment:
        yield invalid(at, url.fragment, "fragments are not permitted in the URL")
    if url.query:
        yield invalid(at, url.query, "query parameters are not permitted in the URL")


def _service_faults(service: Object, at: str) -> Iterator[FieldError]:
    for field in "name", "namespace":
        if not service.get(field):
            yield required(f"{at}.{field}")
    yield from port_faults(service.get("port", HTTPS_PORT), f"{at}.port")
    if (path := service.get("path", "")) in ("", "/"):
        return
    if not path.startswith("/"):
        yield invalid(f"{at}.path", path, "must start with a '/'")
    for index, segment in enumerate(path[1:].removesuffix("/").split("/")):
        if not segment:
            yield invalid(f"{at}.path", path, f"segment[{index}] may not be empty")
            continue
        for problem in dns_subdomain(segment):
            yield invalid(f"{at}.path", path, f"segment[{index}]: {problem}")
