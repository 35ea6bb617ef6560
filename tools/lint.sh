#!/bin/sh
# Run ruff on all code, then mypy and import-linter on the source.
# With folders as arguments (`tools/lint.sh kubelet wherry/api`), run ruff and mypy on those alone.
set -eu
cd "$(dirname "$0")/.."
PATH=$PWD/.venv/bin:$PATH

# Neither mypy nor import-linter sees through the wheel's mapping of folders to packages,
# so give them one tree of links that is laid out like the installed package.
tree=.build/wherry
mkdir -p $tree
for source in wherry/* */__init__.py; do
  source=${source%/__init__.py}
  case $source in wherry) source=wherry/__init__.py ;; *__pycache__ | tests | benchmarks) continue ;; esac
  [ -e "$tree/${source##*/}" ] || ln -sfn "../../$source" "$tree/${source##*/}"
done
find $tree -maxdepth 1 -type l ! -exec test -e {} \; -delete

ruff check "$@"
ruff format --check --quiet "$@"
config=$PWD/pyproject.toml
targets=$(for each in "$@"; do
  case $each in tests* | tools* | benchmarks* | examples*) ;; *) echo "wherry/${each#wherry/}" ;; esac
done)
cd .build
if [ $# -eq 0 ]; then
  mypy --config-file "$config" -p wherry
  lint-imports --config "$config" --no-cache
elif [ -n "$targets" ]; then
  # shellcheck disable=SC2086
  mypy --config-file "$config" --follow-imports=silent $targets
fi
