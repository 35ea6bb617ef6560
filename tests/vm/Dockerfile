# Both the emulator and, copied onto a disk, the machine that it runs.
ARG BASE
FROM ${BASE}
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      docker-cli docker.io e2fsprogs iproute2 iptables kmod linux-image-cloud-amd64 mount \
      qemu-system-x86 \
 && rm -rf /var/lib/apt/lists/*
