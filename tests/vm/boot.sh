#!/bin/bash
# In the container: make a disk out of its own files, put the cluster's image on it, and boot it.
set -euo pipefail
root=/scratch/root

echo "Making the machine's disk"
mkdir -p $root
tar -C / --one-file-system --exclude='./usr/bin/qemu*' --exclude=./usr/share/{doc,qemu} -c . |
  tar -C $root -x
cp /given/{init.sh,check.py} $root/

# Emulated, unpacking the image would take minutes.
dockerd --data-root $root/var/lib/docker --bridge=none --iptables=false --ip6tables=false \
  --storage-driver overlay2 >/scratch/dockerd.log 2>&1 &
until docker version >/dev/null 2>&1; do
  kill -0 $! || { cat /scratch/dockerd.log; exit 1; }
  sleep 0.2
done
docker load --quiet --input /given/image.tar
kill $!
wait

mkfs.ext4 -q -d $root /scratch/disk 8G
echo "Booting Debian's kernel $(ls /lib/modules), with no network"
exec qemu-system-x86_64 -accel tcg,thread=multi -cpu max -smp 2 -m 3072 -nic none \
  -nographic -no-reboot -kernel /boot/vmlinuz-* -initrd /boot/initrd.img-* \
  -drive file=/scratch/disk,format=raw,if=virtio,cache=unsafe -device virtio-rng-pci \
  -append "console=ttyS0 quiet loglevel=1 panic=-1 mitigations=off root=/dev/vda rw init=/init.sh"
