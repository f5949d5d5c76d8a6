version: 2
name: pool # compose.yaml gives each replica a name of its own.
identity: /run/insitu/identity
coordinator: coordinator:7000
threads: 2
pool:
  # Replicas can share the folder, since their files have no names.
  spill: /var/lib/insitu/spill
