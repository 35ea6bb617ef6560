#!/bin/bash
# Make the image wherry/hello:1 from the node's own busybox, so that examples need no registry.
set -euo pipefail

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
cd "$root"
mkdir -p bin etc root tmp www/cgi-bin
chmod 755 .
chmod 1777 tmp
cp /usr/bin/busybox bin/
"$root/bin/busybox" --install "$root/bin"
printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/false >etc/passwd
printf '%s\n' root:x:0: nobody:x:65534: >etc/group

# It writes no file, so it also runs as any user and on a read-only root.
cat >www/cgi-bin/index.cgi <<'END'
#!/bin/sh
printf 'Content-Type: text/plain\r\n\r\nHello from %s\n' "$(hostname)"
END
cat >bin/hello <<'END'
#!/bin/sh
trap 'exit 0' TERM INT
echo "Hello from $(hostname), listening on port 8080"
httpd -f -p 8080 -h /www &
wait $!
END
chmod 755 www/cgi-bin/index.cgi bin/hello

tar -c . | docker import --change 'CMD ["/bin/hello"]' --change 'ENV PATH=/bin' \
  --change 'EXPOSE 8080' - wherry/hello:1 >/dev/null
