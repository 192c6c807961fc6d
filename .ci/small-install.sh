#!/usr/bin/env bash
# Checks stackcade-estimators in a minimal environment. Usage: small-install.sh VENV WHEEL CONSTRAINTS
set -euo pipefail
venv=$1 wheel=$2 constraints=$3
unset PYTHONPATH NUMBA_CACHE_DIR
install=("$venv/bin/python" -m pip install --quiet --constraint "$constraints")

"${install[@]}" "$wheel"
package_count=$("$venv/bin/python" -m pip freeze | wc -l)
echo "stackcade-estimators installs $package_count packages."
((package_count <= 12))

"$venv/bin/python" -m stackcade.compile
"${install[@]}" pandas
"$venv/bin/python" "$(dirname "$0")/../tests/every_estimator.py"
"$venv/bin/python" -m pip uninstall --quiet --yes stackcade-estimators
