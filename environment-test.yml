# Programs that only the tests need. scripts/test installs them.
channels: [conda-forge]
dependencies:
  - graphviz=14.1
  - openjdk=21
  - seaweedfs=4.18
  # For deploy/.
  - bubblewrap=0.11
  - docker-compose=5
  - etcd=3.4
  - kubernetes-client=1.34
  - kubernetes-helm=4
  - kubernetes-server=1.34
