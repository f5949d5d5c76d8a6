# shellcheck shell=bash
# What only the benchmarks need. Source it, and call activate first.
# shellcheck source=scripts/lib/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/build.sh"

# Adds benchmarks/cpp to a build that exists, and builds it.
build_benchmarks() {
  local package
  package=$(conda_environment bench "$checkout/environment-bench.yml")/lib/cmake/benchmark
  locked "$build/build.lock" configure_benchmarks "$package"
  build_target insitu_benchmarks
}

configure_benchmarks() {
  grep -qxF "benchmark_DIR:PATH=$1" "$build/CMakeCache.txt" ||
    cmake -Dbenchmark_DIR:PATH="$1" "$build"
}

install_peers() {
  local requirements=$checkout/benchmarks/peers/requirements.txt key java
  key=$(cat "$requirements" - <<<"$INSITU_TOOLCHAIN" | digest)
  provide "$cache/peers-$key" "$key" create_peers "$cache/peers-$key" "$requirements"
  java=$(conda_environment java "$checkout/benchmarks/peers/environment.yml")
  export INSITU_PEERS_PYTHON=$cache/peers-$key/bin/python PATH=$java/lib/jvm/bin:$PATH
}

create_peers() {
  say "installing the peers into $1"
  unset PYTHONPATH
  "$INSITU_TOOLCHAIN/bin/python" -m venv "$1"
  "$1/bin/python" -m pip install --no-deps --only-binary :all: -r "$2"
  "$1/bin/python" -m pip check
}
