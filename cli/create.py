"""`wherry create`: from manifests, or a Namespace, ConfigMap or Secret from flags."""

import base64
import os
from typing import Annotated

import typer

from wherry.api.kinds import CONFIG_MAPS, NAMESPACES, SECRETS, Kind
from wherry.api.objects import Json, Object, encode
from wherry.client.manifests import read_file
from wherry.failure import Failure

from .command import group, verb
from .connection import Connection
from .create_data import Sources
from .flags import Files, Labels, Recursive, Validate
from .last_applied import remembering
from .problems import Problems
from .targets import Selection, Target, each_declared
from .writing import Writing

Name = Annotated[str, typer.Argument(metavar="NAME")]
_MANAGER = "kubectl-create"
_DOCKER_HUB = "https://index.docker.io/v1/"  # The key under which Docker files its default login.


def _create(
    context: typer.Context,
    connection: Connection,
    writing: Writing,
    files: Files = None,
    recursive: Recursive = False,
    labels: Labels = "",
    save_config: Annotated[
        bool, typer.Option("--save-config", help="Record the manifest, as apply does.")
    ] = False,
    validate: Validate = "strict",
) -> None:
    """Create objects, from manifests or from flags. It is an error if one exists already.

    Examples:
      wherry create -f pod.yaml
      wherry create namespace shop
      wherry create configmap web --from-literal=greeting=hello --dry-run=client -o yaml
    """
    if context.invoked_subcommand:
        if files or labels or save_config or writing != Writing():
            raise Failure(f"put the flags after 'create {context.invoked_subcommand}'")
        return
    if not files:
        raise Failure("must specify -f, or one of namespace, configmap and secret")
    options, count = writing.options(_MANAGER, validate), 0
    selection = Selection(files=files, recursive=recursive, labels=labels)
    with Problems() as problems:
        for target in each_declared(connection, selection, problems):
            count += 1
            with problems.noted(f'creating "{target.source}"'):
                target.thing["metadata"].pop("resourceVersion", None)  # As `get -o yaml` saves it.
                result: Object = remembering(target.thing) if save_config else target.thing
                if writing.sends:
                    result = connection.client.create(target.kind, result, **options)
                writing.report(target, result, "created")
        if not count and not problems:
            raise Failure("no objects passed to create")


def _secret(connection: Connection) -> None:
    """Create a Secret.

    Examples:
      wherry create secret generic database --from-literal=password=swordfish
      wherry create secret tls web --cert=web.crt --key=web.key
    """


app = group("create", _create, invoke_without_command=True)
secret = group("secret", _secret)
app.add_typer(secret)


@verb(app, "namespace", "ns")
def namespace(connection: Connection, name: Name, writing: Writing) -> None:
    """Create a Namespace.

    Examples:
      wherry create namespace shop
    """
    _submit(connection, writing, NAMESPACES, name, {"spec": {}, "status": {}})


@verb(app, "configmap", "cm")
def configmap(connection: Connection, name: Name, sources: Sources, writing: Writing) -> None:
    """Create a ConfigMap from values, files or folders.

    Examples:
      wherry create configmap web --from-literal=greeting=hello --from-file=index.html
      wherry create configmap settings --from-env-file=.env
    """
    content: Json = {}
    for key, value in sources.entries().items():
        try:
            field, text = "data", value.decode()
        except UnicodeDecodeError:
            field, text = "binaryData", _base64(value)
        content.setdefault(field, {})[key] = text
    _submit(connection, writing, CONFIG_MAPS, name, content)


@verb(secret, "generic")
def generic(
    connection: Connection,
    name: Name,
    sources: Sources,
    writing: Writing,
    type_: Annotated[str, typer.Option("--type", metavar="TYPE", help="If not Opaque.")] = "",
) -> None:
    """Create a Secret from values, files or folders.

    Examples:
      wherry create secret generic database --from-literal=password=swordfish
      wherry create secret generic deploy --from-file=ssh-privatekey=id_ed25519
    """
    _submit(connection, writing, SECRETS, name, _secret_content(type_, sources.entries()))


@verb(secret, "tls")
def tls(
    connection: Connection,
    name: Name,
    cert: Annotated[str, typer.Option(metavar="FILE", help="The certificate, in PEM.")],
    key: Annotated[str, typer.Option(metavar="FILE", help="Its private key, in PEM.")],
    writing: Writing,
) -> None:
    """Create a Secret from a certificate and its key.

    Examples:
      wherry create secret tls web --cert=web.crt --key=web.key
    """
    entries = {"tls.crt": read_file(cert), "tls.key": read_file(key)}
    _check_pair(entries["tls.crt"], entries["tls.key"], f"{cert} and {key}")
    _submit(connection, writing, SECRETS, name, _secret_content("kubernetes.io/tls", entries))


@verb(secret, "docker-registry")
def docker_registry(
    connection: Connection,
    name: Name,
    writing: Writing,
    docker_server: Annotated[
        str, typer.Option(metavar="HOST", help="The registry, if not Docker Hub.")
    ] = "",
    docker_username: Annotated[str, typer.Option(metavar="NAME", help="Who logs in.")] = "",
    docker_password: Annotated[str, typer.Option(metavar="TEXT", help="Or a token.")] = "",
    docker_email: Annotated[str, typer.Option(metavar="ADDRESS", help="Seldom needed.")] = "",
    from_file: Annotated[str, typer.Option(metavar="FILE", help="Docker's config.json.")] = "",
) -> None:
    """Create a Secret for a pod's imagePullSecrets.

    Examples:
      wherry create secret docker-registry pull --docker-server=registry.example.com \\
          --docker-username=me --docker-password=swordfish
    """
    if from_file:
        config = read_file(from_file.removeprefix(".dockerconfigjson="))
    elif docker_username and docker_password:
        login = {
            "username": docker_username,
            "password": docker_password,
            **({"email": docker_email} if docker_email else {}),
            "auth": _base64(os.fsencode(f"{docker_username}:{docker_password}")),
        }
        config = encode({"auths": {docker_server or _DOCKER_HUB: login}})
    else:
        raise Failure("give either --from-file, or --docker-username and --docker-password")
    content = _secret_content("kubernetes.io/dockerconfigjson", {".dockerconfigjson": config})
    _submit(connection, writing, SECRETS, name, content)


def _submit(
    connection: Connection, writing: Writing, kind: Kind[Object], name: str, content: Json
) -> None:
    metadata = {"name": name}
    # A dry run needs no cluster, and its manifest names a namespace only if the user did.
    if kind.namespaced and (writing.sends or connection.chosen_namespace):
        metadata["namespace"] = connection.namespace
    thing: Json = {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": metadata,
        **content,
    }
    if writing.sends:
        thing = dict(connection.client.create(kind, thing, **writing.options(_MANAGER)))
    writing.report(Target(kind, thing), thing, "created")


def _check_pair(certificate: bytes, key: bytes, names: str) -> None:
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    try:
        public = x509.load_pem_x509_certificate(certificate).public_key()
        matches = public == load_pem_private_key(key, password=None).public_key()
    except (TypeError, ValueError) as error:
        raise Failure(f"{names} must be a certificate and an unencrypted key, in PEM") from error
    if not matches:
        raise Failure(f"{names} are no pair: private key does not match public key")


def _secret_content(type_: str, entries: dict[str, bytes]) -> Json:
    content = {"type": type_, "data": {key: _base64(value) for key, value in entries.items()}}
    return {field: value for field, value in content.items() if value}


def _base64(value: bytes) -> str:
    return base64.b64encode(value).decode()
