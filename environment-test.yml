# Programs that only the tests need. scripts/test installs them.
channels: [conda-forge]
dependencies:
  - openjdk=21
  - seaweedfs=4.18
