# The image of gitops/ and sidecar-injection/: Python with wherry.client, git and nft. It has only
# those programs and the libraries that they need, so that it loads into nodes quickly.
# All but git comes from the image that `wherry up` has built.
ARG WHERRY=wherry:latest

FROM ${WHERRY} AS parts
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends git \
 && packages=/image/usr/lib/python3/dist-packages \
 && mkdir --parents $packages && mkdir --mode 1777 /image/tmp \
 && cd /opt/venv/lib/python3*/site-packages \
 && cp --archive /opt/wherry/wherry aio* attr* *cffi* cryptography* frozenlist* idna* msgspec* \
      multidict* propcache* typing_extensions* uvloop* yaml yarl* $packages \
 && set -- /usr/bin/python3 /usr/lib/python3.* /usr/sbin/nft /usr/bin/git \
      /usr/lib/git-core/git-daemon /usr/lib/git-core/git-remote-http* \
 && libraries=$(find -L "$@" $packages -type f \( -name '*.so' -o -executable \) -exec ldd {} + \
      | grep -o '/.* (' | tr -d '(' | sort -u) \
 && cp --recursive --dereference --preserve=timestamps --parents "$@" $libraries \
      /etc/ssl/certs/ca-certificates.crt /usr/share/doc/*/copyright /image

FROM scratch
COPY --from=parts /image /
COPY gitops/*.py sidecar-injection/*.py /examples/
USER 65534:65534
