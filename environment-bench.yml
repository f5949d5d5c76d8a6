# What the C++ benchmarks need beyond environment.yml.
channels: [conda-forge]
dependencies:
  - benchmark=1.9
