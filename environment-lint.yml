# The linters that scripts/lint needs beyond requirements-dev.txt.
channels: [conda-forge]
dependencies:
  - clang-tools=22.1.0
  - clang-22=22.1.0 # The built-in headers, such as stddef.h, that clang-tidy needs.
  - buf=1.66
  - shellcheck=0.11
