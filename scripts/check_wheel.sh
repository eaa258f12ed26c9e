#!/usr/bin/env bash
# Builds the wheel, installs it outside the checkout, and runs the demo and an export from it.
set -euo pipefail
uv=$(realpath "$1")
away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT

"$uv" build --quiet --out-dir "$away"
"$uv" export --quiet --frozen --no-dev --no-emit-project --output-file "$away/requirements.txt" >/dev/null
"$uv" venv --quiet "$away/env"
cd "$away"
"$uv" pip install --quiet --python env --requirement requirements.txt
"$uv" pip install --quiet --python env --no-deps ./*.whl

export REGROW_HOME="$away/home"
env/bin/regrow demo --budget 2
env/bin/regrow export v1 --project regrow-demo --format c --output source
test "$(wc -l <regrow-demo/scores.csv)" = "$(wc -l <regrow-demo/august.csv)"
test -n "$(find regrow-demo/.regrow/libraries -name "v*.so" -size +0)" # on so small a budget, v1 may not go live
