#!/bin/sh
# Make .venv if there is none, and install the project in it at the pinned versions.
# An argument names an extra to install too: `tools/install.sh dev`.
set -eu
cd "$(dirname "$0")/.."

new_enough() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

make_environment() {
  for python in "${PYTHON:-python3}" python3.13 python3.12 python3.11 python3.14; do
    if new_enough "$python"; then
      "$python" -m venv .venv && return
      echo "$python cannot make a virtual environment. On Debian and Ubuntu, install python3-venv." >&2
      exit 1
    fi
  done
  echo "Wherry needs Python 3.11 or later. Install it, or name it: make PYTHON=/path/to/python" >&2
  exit 1
}

.venv/bin/python -m pip --version >/dev/null 2>&1 || make_environment
echo "Installing Wherry${1:+[$1]} and its libraries into .venv"
.venv/bin/python -m pip install --quiet --disable-pip-version-check \
  --constraint constraints.txt --editable ".${1:+[$1]}"
