"""A real registry server that asks for a password, as an image made from Debian's package."""

import io

from wherry.cluster.base_image import ensure_base, has_image

REGISTRY_IMAGE = "wherry-test-registry:1"
USER, PASSWORD = "ada", "swordfish"
RECIPE = f"""
ARG BASE
FROM $BASE AS packages
RUN apt-get update && apt-get install --yes --no-install-recommends docker-registry apache2-utils
RUN mkdir -p /out/bin /out/tmp && cp /usr/bin/docker-registry /out/bin/ \\
 && ldd /usr/bin/docker-registry | grep -o '/[^ ]*' | xargs -r cp --parents -t /out \\
 && htpasswd -Bbc /out/htpasswd {USER} {PASSWORD} \\
 && echo '{{version: 0.1, storage: {{inmemory: {{}}}}, \
auth: {{htpasswd: {{realm: test, path: /htpasswd}}}}}}' > /out/config.yml
FROM scratch
COPY --from=packages /out /
ENTRYPOINT ["/bin/docker-registry", "serve", "/config.yml"]
"""


def ensure_registry_image(engine):
    """On the host, once. REGISTRY_HTTP_ADDR tells its container where to listen."""
    if not has_image(engine, REGISTRY_IMAGE):
        engine.images.build(
            fileobj=io.BytesIO(RECIPE.encode()),
            tag=REGISTRY_IMAGE,
            buildargs={"BASE": ensure_base(engine, print)},
            network_mode="host",  # Whatever lets the host reach its mirror lets the build too.
            forcerm=True,
            rm=True,
        )
    return REGISTRY_IMAGE
