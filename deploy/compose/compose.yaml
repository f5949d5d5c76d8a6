# A whole consortium on one machine: `docker compose up`. See docs/compose.md.
name: insitu

x-confined: &confined
  # Each image is built by one service below, and is in no registry.
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-daemon: &daemon
  <<: *confined
  restart: unless-stopped
  # Above drain_seconds (25) plus 2.
  stop_grace_period: 35s
  # A daemon sizes its caches by this. Without it, each would count on half of the machine.
  mem_limit: ${INSITU_MEMORY:-2g}
  logging: {driver: local}

x-health: &health
  interval: 10s
  timeout: 5s
  start_period: 60s

x-worker: &worker
  <<: *daemon
  image: insitu-worker
  healthcheck:
    <<: *health
    test: [CMD, insitu-worker, --config, /etc/insitu/worker.yaml, --probe, ready]

x-site: &site
  <<: *worker
  depends_on:
    certificates: {condition: service_completed_successfully}
    demo-data: {condition: service_completed_successfully}

services:
  # Makes an identity in each /identities/ROLE/NAME, and the status page's password.
  certificates:
    <<: *confined
    image: insitu-coordinator
    entrypoint: [/bin/sh, /certificates.sh]
    command: []
    healthcheck: {disable: true}
    # The image would otherwise get a nameless volume for state.
    tmpfs: [/tmp, /var/lib/insitu]
    network_mode: none
    # A new volume belongs to root, who must hand it to the daemons' user.
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE]
    volumes:
      - ./certificates.sh:/certificates.sh:ro
      - authority:/authority
      - coordinator-identity:/identities/coordinator/coordinator
      - east-identity:/identities/site/east
      - north-identity:/identities/site/north
      - south-identity:/identities/site/south
      - pool-identity:/identities/pool/pool
      - analyst-identity:/identities/analyst/analyst

  # Gives each site its third of the demo's table, in a volume that no other site sees.
  demo-data:
    <<: *confined
    image: insitu-analyst
    build: {context: ../.., dockerfile: deploy/compose/analyst.Dockerfile}
    entrypoint: [/bin/sh, /demo-data.sh]
    command: []
    network_mode: none
    user: "0:0"
    volumes:
      - ./demo-data.sh:/demo-data.sh:ro
      - east-data:/sites/east
      - north-data:/sites/north
      - south-data:/sites/south

  coordinator:
    <<: *daemon
    image: insitu-coordinator
    build: {context: ../.., target: coordinator}
    depends_on:
      certificates: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, insitu-coordinator, --config, /etc/insitu/coordinator.yaml, --probe, ready]
    networks: [analysts, east, north, south, pool]
    ports:
      - 127.0.0.1:${INSITU_PORT:-7000}:7000
      - 127.0.0.1:${INSITU_STATUS_PORT:-7080}:7080
    volumes:
      - ./config/coordinator.yaml:/etc/insitu/coordinator.yaml:ro
      - coordinator-identity:/run/insitu/identity:ro
      - coordinator-state:/var/lib/insitu

  east:
    <<: *site
    build: {context: ../.., target: worker}
    networks: [east]
    volumes:
      - ./config/east.yaml:/etc/insitu/worker.yaml:ro
      - east-identity:/run/insitu/identity:ro
      - east-data:/data:ro
      - east-state:/var/lib/insitu

  north:
    <<: *site
    networks: [north]
    volumes:
      - ./config/north.yaml:/etc/insitu/worker.yaml:ro
      - north-identity:/run/insitu/identity:ro
      - north-data:/data:ro
      - north-state:/var/lib/insitu

  south:
    <<: *site
    networks: [south]
    volumes:
      - ./config/south.yaml:/etc/insitu/worker.yaml:ro
      - south-identity:/run/insitu/identity:ro
      - south-data:/data:ro
      - south-state:/var/lib/insitu

  pool:
    <<: *worker
    # Each replica takes its container's name.
    entrypoint:
      - /bin/sh
      - -c
      - exec insitu-worker --config /etc/insitu/worker.yaml --set "name=pool-$$HOSTNAME"
    command: []
    depends_on:
      certificates: {condition: service_completed_successfully}
    deploy:
      replicas: ${INSITU_POOL_WORKERS:-2}
    networks: [pool]
    volumes:
      - ./config/pool.yaml:/etc/insitu/worker.yaml:ro
      - pool-identity:/run/insitu/identity:ro
      - pool-spill:/var/lib/insitu

  # `docker compose run --rm analyst` runs the demo.
  analyst:
    <<: *confined
    image: insitu-analyst
    profiles: [analyst]
    command: [python, /examples/poisson_regression.py, --coordinator, "coordinator:7000"]
    environment:
      INSITU_IDENTITY: /run/insitu/identity
    networks: [analysts]
    volumes:
      - analyst-identity:/run/insitu/identity:ro

# A site's network holds only it and the coordinator, and has no route out.
networks:
  analysts: {}
  east: {internal: true}
  north: {internal: true}
  south: {internal: true}
  pool: {internal: true}

volumes:
  authority: {}
  analyst-identity: {}
  coordinator-identity: {}
  coordinator-state: {}
  east-data: {}
  east-identity: {}
  east-state: {}
  north-data: {}
  north-identity: {}
  north-state: {}
  south-data: {}
  south-identity: {}
  south-state: {}
  pool-identity: {}
  pool-spill: {}
