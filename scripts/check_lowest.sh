#!/usr/bin/env bash
# Installs the lowest version that pyproject.toml allows of each dependency, and runs a quick suite.
# Arguments after the path of uv go to pytest in place of that suite: `tests` runs every test.
set -euo pipefail
uv=$(realpath "$1")
shift
away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT

"$uv" build --quiet --out-dir "$away"
"$uv" venv --quiet "$away/env"
# Without --only-binary, a newer Python would compile old releases that have no wheel for it.
install=("$uv" pip install --quiet --python "$away/env" --no-compile-bytecode --only-binary :all:)
# Indirect dependencies are the latest of this day, so that a new release of one cannot change the result.
install+=(--exclude-newer 2027-01-09)
"${install[@]}" --resolution lowest-direct --requirement pyproject.toml --extra dask
"${install[@]}" --no-deps "$away"/*.whl
"${install[@]}" hypothesis openpyxl playwright polars pytest pytest-xdist

# A retrain flow on a saved project; reading files; the estimators; scoring; exports.
[ $# -gt 0 ] || set -- tests/storage/test_saved_projects.py tests/tables tests/test_estimators.py \
  tests/score/test_model.py tests/export/test_formats.py tests/export/test_foreign.py
PATH="$away/env/bin:$PATH" pytest --quiet --numprocesses 2 --dist loadfile "$@"
