# Sourced by every check. Each function sets up one tool, and does nothing if it is already there.
# shellcheck shell=bash disable=SC2034
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

root=$PWD
work=$root/build/ci
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
mkdir -p "$work"

export CMAKE_BUILD_PARALLEL_LEVEL=$jobs PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_PROGRESS_BAR=off

need_apt() {
  local installed
  installed=$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed) || true
  ((installed == $#)) && return
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

need_compiler() { need_apt ca-certificates g++ git python3-dev python3-venv; }

# Puts the programs of requirements.txt on the PATH.
need_tools() {
  need_compiler
  if ! cmp -s .ci/requirements.txt "$work/tools/requirements.txt"; then
    python3 -m venv "$work/tools"
    "$work/tools/bin/pip" install -q -r .ci/requirements.txt
    cp .ci/requirements.txt "$work/tools"
  fi
  PATH=$work/tools/bin:$PATH
}

# need_conda NAME PACKAGE...: installs from conda-forge into $work/NAME.
need_conda() {
  [[ -d $work/$1 ]] && return
  command -v micromamba >/dev/null || {
    echo "This check needs micromamba, for Python and Eigen versions that Debian lacks." >&2
    exit 1
  }
  micromamba create -y -p "$work/$1" -c conda-forge "${@:2}" &>"$work/conda.log" || {
    cat "$work/conda.log" >&2
    rm -rf "${work:?}/$1"
    exit 1
  }
}

# The repaired wheel, and the environment that holds it.
need_wheel() { [[ -x $work/oldest/bin/lstd ]] || .ci/wheel; }

# Runs a command where the checkout cannot be imported by accident.
outside() { (cd "$(mktemp -d)" && trap 'rm -rf "$PWD"' EXIT && "$@"); }

# The Python tests that exercise the compiled core directly.
core_tests=(tests/test_{lstd,td,numerics,inputs,threads,conformance,saving,features,passes,sweep}*.py)
