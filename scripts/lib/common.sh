# shellcheck shell=bash
# Where things live, and what every script needs. Source it.

if [[ $(uname -sm) != "Linux x86_64" ]]; then
  echo "insitu: the toolchain is for Linux on x86-64" >&2
  exit 1
fi
shopt -s inherit_errexit

# shellcheck disable=SC2034 # The scripts that source this file use it.
checkout=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
cache=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/insitu")
export PIP_CACHE_DIR=$cache/pip PIP_DISABLE_PIP_VERSION_CHECK=1

say() { echo "insitu: $*" >&2; }

die() {
  say "$*"
  exit 1
}

digest() { sha256sum | cut -c1-16; }

# The CPUs that this process may use, within its container's limit.
cores() {
  local count quota=max period=1
  count=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  if [[ -r /sys/fs/cgroup/cpu.max ]]; then read -r quota period </sys/fs/cgroup/cpu.max; fi
  if [[ $quota != max ]] && ((quota < count * period)); then
    count=$(((quota + period - 1) / period))
  fi
  echo "$count"
}

# locked FILE COMMAND...: runs COMMAND while no other holder of FILE runs. It leaves the
# caller's stdin and stdout alone.
locked() {
  mkdir -p "$(dirname "$1")"
  (
    if ! flock --nonblock 9; then
      say "waiting for another run to release $1"
      flock 9
    fi
    "${@:2}"
  ) 9>"$1" </dev/null >&2
}

# provide FOLDER KEY COMMAND...: has COMMAND make FOLDER, unless it was finished for this KEY.
# What an interrupted run left behind is removed first.
provide() {
  is_provided "$1" "$2" || locked "$1.lock" provide_under_lock "$@"
}

is_provided() { [[ -f $1/.insitu-complete && $(<"$1/.insitu-complete") == "$2" ]]; }

provide_under_lock() {
  if is_provided "$1" "$2"; then return; fi
  rm -rf "$1"
  "${@:3}"
  echo "$2" >"$1/.insitu-complete"
}
