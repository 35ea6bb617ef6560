"""Where the API server is and who we are to it, from a kubeconfig or from a pod's own files."""

import base64
import os
import ssl
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wherry.api.objects import Json, decode
from wherry.failure import Failure

POD_CREDENTIALS = Path("/var/run/secrets/kubernetes.io/serviceaccount")
UNSUPPORTED_LOGINS = ("exec", "auth-provider", "username", "as")


@dataclass(frozen=True)
class Config:
    server: str
    namespace: str = "default"
    authority: bytes | None = None  # PEM. Without one, the system's are trusted.
    verify: bool = True
    server_name: str | None = None
    token: str | None = field(default=None, repr=False)
    token_file: Path | None = None
    certificate: bytes | None = field(default=None, repr=False)  # PEM, with its key.

    def credentials(self) -> dict[str, str]:
        """Headers for one request. A token's file is read each time, as the kubelet renews it."""
        token = self.token_file.read_text().strip() if self.token_file else self.token
        return {"authorization": f"Bearer {token}"} if token else {}

    def tls(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cadata=(self.authority or b"").decode() or None)
            if self.certificate:
                with tempfile.NamedTemporaryFile(buffering=0) as pem:  # `ssl` reads only files.
                    pem.write(self.certificate)
                    context.load_cert_chain(pem.name)
        except (ssl.SSLError, ValueError) as error:
            raise Failure(f"the certificates for {self.server} are damaged: {error}") from error
        if not self.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context


def load_config(path: Path | str | None = None, context: str | None = None) -> Config:
    """From `path`, else as kubectl looks: $KUBECONFIG, ~/.kube/config, then the pod we run in."""
    listed = [Path(each) for each in os.environ.get("KUBECONFIG", "").split(os.pathsep) if each]
    candidates = [Path(path)] if path else listed or [Path.home() / ".kube/config"]
    if found := [each for each in candidates if each.exists()]:
        return _from_files(found, context)
    if not path and (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
        return Config(
            f"https://{host}:{os.environ.get('KUBERNETES_SERVICE_PORT', 443)}",
            namespace=(POD_CREDENTIALS / "namespace").read_text(),
            authority=(POD_CREDENTIALS / "ca.crt").read_bytes(),
            token_file=POD_CREDENTIALS / "token",
        )
    raise Failure(
        f"there is no kubeconfig at {' or '.join(map(str, candidates))}. "
        "Start a cluster with 'wherry up', or set KUBECONFIG."
    )


def _from_files(paths: Sequence[Path], context_name: str | None) -> Config:
    """Of several files, the first that has an entry wins."""
    files = {path: _read(path) for path in paths}
    where = " or ".join(map(str, paths))

    def entry(section: str, name: str | None) -> tuple[Json, Path]:
        for path, content in files.items():
            for each in content.get(f"{section}s") or ():
                if each.get("name") == name:
                    return each.get(section) or {}, path.parent
        raise Failure(f"there is no {section} named {name!r} in {where}")

    current = (content.get("current-context") for content in files.values())
    if not (context_name := context_name or next(filter(None, current), None)):
        raise Failure(f"{where} sets no current-context. Choose one with --context.")
    try:
        context, _ = entry("context", context_name)
        cluster, cluster_folder = entry("cluster", context["cluster"])
        user, user_folder = entry("user", context["user"]) if context.get("user") else ({}, Path())
        if login := next((each for each in UNSUPPORTED_LOGINS if user.get(each)), None):
            raise Failure(f"the user in {where} has {login!r}; use a token or a certificate")
        pair = [_pem(user, f"client-{part}", user_folder) for part in ("certificate", "key")]
        return Config(
            cluster["server"].rstrip("/"),
            namespace=context.get("namespace") or "default",
            authority=_pem(cluster, "certificate-authority", cluster_folder),
            verify=not cluster.get("insecure-skip-tls-verify"),
            server_name=cluster.get("tls-server-name"),
            token=user.get("token"),
            token_file=user_folder / user["tokenFile"] if user.get("tokenFile") else None,
            certificate=b"\n".join(filter(None, pair)) or None,
        )
    except KeyError as error:
        raise Failure(f"the context {context_name!r} in {where} lacks {error}") from error
    except (AttributeError, OSError, TypeError, ValueError) as error:
        raise Failure(f"cannot use the context {context_name!r} in {where}: {error}") from error


def _read(path: Path) -> Json:
    try:
        content = _parsed(path)
    except (OSError, ValueError) as error:
        raise Failure(f"cannot read the kubeconfig {path}: {error}") from error
    if not isinstance(content, dict):
        raise Failure(f"{path} is not a kubeconfig: it has no clusters, users or contexts")
    return content


def _parsed(path: Path) -> Any:
    with suppress(ValueError):  # A component's is JSON, so that it need not load a YAML parser.
        return decode(path.read_bytes())
    import yaml

    try:
        with path.open("rb") as stream:
            return yaml.safe_load(stream) or {}
    except yaml.YAMLError as error:
        raise ValueError(error) from error


def _pem(entry: Json, key: str, folder: Path) -> bytes | None:
    if inline := entry.get(f"{key}-data"):
        return base64.b64decode(inline)
    return (folder / entry[key]).read_bytes() if entry.get(key) else None
