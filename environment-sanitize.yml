# The compiler of scripts/sanitize and scripts/fuzz. GCC has no libFuzzer.
channels: [conda-forge]
dependencies:
  - clang-22=22.1.0
  - compiler-rt=22.1.0
  - llvm-tools=22.1 # llvm-symbolizer, for the reports' stacks.
