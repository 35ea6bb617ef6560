#!/bin/sh
# What a node's Docker runs containers with: crun, once the container is put in its pod's sandbox.
#
# Docker can only share the namespaces of another container, and one for each pod would double the
# cost of a pod. So the kubelet names its own in an annotation. A container without one gets new,
# empty namespaces. Users' text cannot match these patterns, since JSON escapes its quotes.
set -eu

case " $* " in *" create "*) # The working folder is the container's bundle.
  sandbox=$(grep -o '"dev.wherry.sandbox":"/[^"]*' config.json || true)
  if [ -n "$sandbox" ]; then
    sed -i -E 's#\{"type":"(network|ipc)"\}#{"type":"\1","path":"'"${sandbox#*:\"}"'/\1"}#g' config.json
  fi
  ;;
esac
exec crun "$@"
