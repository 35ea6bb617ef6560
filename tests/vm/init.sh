#!/bin/bash
# The machine's first process. When it ends, so does the emulator.
export PATH=/usr/sbin:/usr/bin
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /dev/shm && mount -t tmpfs tmpfs /dev/shm
mount --make-rshared /
ip link set lo up

dockerd >/var/log/dockerd.log 2>&1 &
until docker version >/dev/null 2>&1; do
  kill -0 $! || { cat /var/log/dockerd.log; exit 1; }
  sleep 1
done
docker info --format 'Docker {{.ServerVersion}} is up, on cgroup v{{.CgroupVersion}}'

docker run --network host -v /var/run/docker.sock:/var/run/docker.sock -v /check.py:/check.py \
  "$(docker images --quiet wherry)" python -u /check.py
echo "The check ended with status $?"
echo b >/proc/sysrq-trigger
