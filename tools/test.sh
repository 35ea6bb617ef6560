#!/bin/sh
# Run all tests, in two lanes. Those on real nodes mostly wait, so the others run beside them.
set -u
cd "$(dirname "$0")/.."
mkdir -p .build

lane() {
  .venv/bin/pytest --durations=10 "$@"
  status=$?
  [ $status -eq 5 ] || return $status # 5: this machine can run none of them, and has said so.
}

lane --ignore=tests/cluster >.build/tests-without-nodes.log 2>&1 &
lane tests/cluster
with_nodes=$?
wait $!
without_nodes=$?
cat .build/tests-without-nodes.log
[ $with_nodes -eq 0 ] || echo "FAILED: some tests on real nodes. Their report is the first above."
[ $with_nodes -eq 0 ] && [ $without_nodes -eq 0 ]
