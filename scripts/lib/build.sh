# shellcheck shell=bash
# Installs the toolchain and Python's packages, and builds the checkout. Source it.
# shellcheck source=scripts/lib/conda.sh
source "$(dirname "${BASH_SOURCE[0]}")/conda.sh"

build=$checkout/build

# Installs the compiler and the libraries if they are missing. It is all that build_target needs.
use_toolchain() {
  INSITU_TOOLCHAIN=$(conda_environment toolchain "$checkout/environment.yml")
  unset PYTHONHOME
  export INSITU_TOOLCHAIN PATH=$INSITU_TOOLCHAIN/bin:$PATH
  export CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$checkout
}

# Installs what is missing, and puts it on PATH with the programs.
activate() {
  local key venv=$build/venv
  use_toolchain
  # Each checkout has its own venv, so none imports another's SDK.
  key=$(cat - "$checkout"/{requirements-dev.txt,client/python/pyproject.toml} \
    <<<"$checkout $INSITU_TOOLCHAIN" | digest)
  provide "$venv" "$key" create_venv "$venv"
  export VIRTUAL_ENV=$venv PATH=$build/bin:$venv/bin:$PATH
  use_test_programs
}

# Puts the programs of environment-test.yml last on PATH, if scripts/test has installed them.
use_test_programs() {
  if [[ -d $build/test-programs ]]; then
    export PATH=$PATH:$build/test-programs/bin JAVA_HOME=$build/test-programs/lib/jvm
  fi
}

# These two add large things that few commands need. Call them after activate.
install_test_programs() {
  local prefix
  prefix=$(conda_environment test "$checkout/environment-test.yml")
  ln -sfn "$prefix" "$build/test-programs"
  use_test_programs
}

install_test_packages() {
  local stamp=$build/venv/requirements-test
  provide "$stamp" "$(digest <"$checkout/requirements-test.txt")" add_test_packages "$stamp"
  # The tests run scripts/package, and must not have to download anything.
  packaging_tools >/dev/null
}

add_test_packages() {
  say "installing requirements-test.txt into $VIRTUAL_ENV"
  unset PYTHONPATH
  # PySpark has no wheel, so the venv's own setuptools builds one.
  python -m pip install --no-deps --no-build-isolation -r "$checkout/requirements-test.txt"
  python -m pip check
  mkdir "$1"
}

create_venv() {
  say "installing requirements-dev.txt and the SDK into $1"
  # With PYTHONPATH, pip would count another folder's packages as installed.
  unset PYTHONPATH
  "$INSITU_TOOLCHAIN/bin/python" -m venv "$1"
  "$1/bin/python" -m pip install --no-deps --only-binary :all: -r "$checkout/requirements-dev.txt"
  "$1/bin/python" -m pip install --no-deps --no-build-isolation --editable "$checkout/client/python"
  "$1/bin/python" -m pip check
}

# Prints the venv of requirements-package.txt, installing it if needed. Call use_toolchain first.
packaging_tools() {
  local key
  key=$(cat - "$checkout/requirements-package.txt" <<<"$INSITU_TOOLCHAIN" | digest)
  provide "$cache/package-$key" "$key" create_packaging_tools "$cache/package-$key"
  echo "$cache/package-$key"
}

create_packaging_tools() {
  say "installing requirements-package.txt into $1"
  unset PYTHONPATH
  "$INSITU_TOOLCHAIN/bin/python" -m venv "$1"
  "$1/bin/python" -m pip install --no-deps --only-binary :all: -r "$checkout/requirements-package.txt"
  "$1/bin/python" -m pip check
}

# run_packaging SCRIPT ARGUMENT...: builds, and runs a script of packaging/. A dry run comes first,
# so that a bad argument does not cost a build.
run_packaging() {
  local tools
  use_toolchain
  tools=$(packaging_tools)
  "$tools/bin/python" -E -B "$checkout/packaging/$1" --check-only "${@:2}"
  build_target all
  exec "$tools/bin/python" -E -B "$checkout/packaging/$1" "${@:2}"
}

# build_target TARGET: brings a CMake target up to date, silently if it is.
build_target() { locked "$build/build.lock" build_under_lock "$1"; }

build_under_lock() {
  local key
  cd "$checkout" || exit
  # Flags from the user's shell, as an active conda environment sets them, are for another compiler.
  unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS
  key=$(cat - CMakePresets.json <<<"$checkout $INSITU_TOOLCHAIN" | digest)
  if ! is_provided "$build/CMakeFiles" "$key"; then
    say "configuring $build"
    cmake --preset default --fresh
    echo "$key" >"$build/CMakeFiles/.insitu-complete"
  fi
  if [[ $(ninja -C "$build" -n "$1" 2>&1) != *"no work to do"* ]]; then
    say "building $1"
    cmake --build "$build" --target "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(cores)}"
  fi
}
