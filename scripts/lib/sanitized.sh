# shellcheck shell=bash
# Builds with Clang's sanitizers, beside the ordinary build. Source it.
# shellcheck source=scripts/lib/build.sh
source "$(dirname "${BASH_SOURCE[0]}")/build.sh"

# build_sanitized KIND TARGET...: in build-KIND, where KIND is address or thread. Call activate first.
build_sanitized() {
  local clang
  clang=$(conda_environment sanitize "$checkout/environment-sanitize.yml")/bin
  locked "$checkout/build-$1/build.lock" build_sanitized_under_lock "$clang" "$@"
  local common=external_symbolizer_path=$clang/llvm-symbolizer:allocator_may_return_null=1
  # The libraries do not mark the unused part of a container, and the daemons' limits refuse memory.
  export ASAN_OPTIONS=$common:detect_container_overflow=0 UBSAN_OPTIONS=$common:print_stacktrace=1
  export TSAN_OPTIONS=$common:halt_on_error=1:suppressions=$checkout/tests/sanitizers/thread.supp
}

build_sanitized_under_lock() {
  local clang=$1 kind=$2 folder=$checkout/build-$2 target=x86_64-conda-linux-gnu key
  cd "$checkout" || exit
  unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS
  key=$(cat - CMakePresets.json <<<"$checkout $INSITU_TOOLCHAIN $clang" | digest)
  if ! is_provided "$folder/CMakeFiles" "$key"; then
    local flags="--target=$target --gcc-toolchain=$INSITU_TOOLCHAIN"
    flags+=" --sysroot=$INSITU_TOOLCHAIN/$target/sysroot"
    cmake --preset default --fresh -B "$folder" -DINSITU_SANITIZER="$kind" -DINSITU_CUDA=OFF \
      -DCMAKE_C_COMPILER="$clang/clang-22" -DCMAKE_CXX_COMPILER="$clang/clang++-22" \
      -DCMAKE_C_FLAGS="$flags" -DCMAKE_CXX_FLAGS="$flags"
    echo "$key" >"$folder/CMakeFiles/.insitu-complete"
  fi
  cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(cores)}" --target "${@:3}"
}
