# The one image that every container of a cluster runs. What changes least comes first, so that
# new code rebuilds only the last stage.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS system
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      busybox-static ca-certificates catatonit conntrack crun docker-cli docker.io \
      etcd-client etcd-server iproute2 mount nftables procps python3 python3-venv \
 && rm -rf /var/lib/apt/lists/* /var/lib/etcd/*

# A stage of its own, because the host's pip settings can hold a password.
# `wherry up` passes them on, and adds the host's authorities as host-ca.crt.
FROM system AS libraries
ARG PIP_INDEX_URL
ARG PIP_EXTRA_INDEX_URL
ARG PIP_TRUSTED_HOST
COPY wherry/cluster/requirements.txt host-ca.cr[t] /tmp/pip/
RUN cat /etc/ssl/certs/ca-certificates.crt /tmp/pip/*.crt > /tmp/trusted.pem 2>/dev/null; \
    python3 -m venv --without-pip /opt/venv \
 && /opt/venv/bin/python "$(ls /usr/share/python-wheels/pip-*.whl)/pip" install --no-cache-dir \
      --cert /tmp/trusted.pem --requirement /tmp/pip/requirements.txt \
 && echo /opt/wherry > "$(ls -d /opt/venv/lib/python3*/site-packages)/wherry.pth"

FROM system AS runtime
COPY --from=libraries /opt/venv /opt/venv
ENV PATH=/opt/venv/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin

# For Compose and `docker build`. `wherry up` adds the same from the installed package.
FROM runtime
# In a checkout the components lie beside the package. They belong inside it.
COPY . /opt/wherry
RUN cd /opt/wherry \
 && find . -mindepth 1 -maxdepth 1 -type d ! -name wherry -exec mv -t wherry {} + \
 && python -m compileall -q wherry
