# Programs that only the tests need. scripts/test installs them.
channels: [conda-forge]
dependencies:
  - graphviz=14.1
  - openjdk=21
  - seaweedfs=4.18
