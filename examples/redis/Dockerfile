# Debian's Redis and the libraries that it needs, and nothing else: it loads into nodes quickly.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS debian
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends redis-server
RUN mkdir /image \
 && set -- /usr/bin/redis-server /usr/bin/redis-cli /usr/share/doc/redis-server/copyright \
 && cp --dereference --parents "$@" $(ldd "$1" "$2" | grep -o '/.* (' | tr -d '(' | sort -u) /image

FROM scratch
COPY --from=debian /image /
ENV PATH=/usr/bin
USER 999:999
ENTRYPOINT ["redis-server"]
