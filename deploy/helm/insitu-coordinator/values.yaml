# Who is let in, as in [{name: north}, {name: south, address: "south.example.org:7001"}]. A site
# without an address dials in.
sites: []

image:
  repository: insitu-coordinator
  tag: "" # The chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

identity:
  # Required: a Secret with key.pem, cert.pem, ca.pem and optionally crl.pem, for the role `coordinator`.
  existingSecret: ""
  # For a Secret with other keys, such as [{key: tls.key, path: key.pem}, ...].
  items: []

# A load balancer must pass TCP through, since the coordinator checks each caller's certificate.
service:
  type: ClusterIP
  port: 7000
  nodePort: 0 # Any.
  annotations: {}
  loadBalancerSourceRanges: []

# Further keys of the daemon's file: see docs/configuration.md. Helm reads an unquoted no, y or
# 007 as a bool or a number, so quote names.
config: {}
# The same as text, which Helm leaves as it is: --set-file configText=FILE.
configText: ""
# How long a stopping pod waits for running work.
drainSeconds: 25
# MiB of the node's disk for large scattered arrays.
spillMi: 10240

# The database of jobs. The claim outlives `helm uninstall`. Choose a disk, and not NFS.
persistence:
  existingClaim: ""
  size: 10Gi
  storageClass: "" # The cluster's default.
  accessMode: ReadWriteOnce

http:
  # A Secret with a password of 12 characters or more. Without one, the status page and /metrics are
  # only on the pod's loopback. With one, also set networkPolicy.httpFrom.
  existingSecret: ""
  passwordKey: password
  # HTTPS, with the daemon's own certificate.
  tls: true

networkPolicy:
  enabled: true
  # The peers that may dial the coordinator, beside the pool. Empty is anyone.
  from: []
  # Further egress rules for the coordinator, and for the pool, which needs one to reach S3.
  extraEgress: []
  poolExtraEgress: []
  # The peers that may reach the HTTP port. Empty is nobody.
  httpFrom: []
  # The peers that answer DNS. Empty is nobody.
  dns:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: kube-system}
      podSelector:
        matchLabels: {k8s-app: kube-dns}

# The daemon sizes its threads and caches by the limits.
resources:
  requests: {cpu: "1", memory: 4Gi}
  limits: {cpu: "2", memory: 4Gi}
gpu:
  # Asks for one device, and sets the daemon's `gpu` unless its configuration does.
  enabled: false
  resource: nvidia.com/gpu

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
podLabels: {}
podAnnotations: {}
serviceAccountName: ""
runtimeClassName: ""
priorityClassName: ""
nodeSelector: {}
affinity: {}
tolerations: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

pool:
  enabled: true
  replicas: 2
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 8
    cpuPercent: 70
    # Takes the place of cpuPercent.
    metrics: []
    # A worker that leaves takes its partitions along, so the pool shrinks slowly.
    behavior:
      scaleDown:
        stabilizationWindowSeconds: 600
        policies: [{type: Pods, value: 1, periodSeconds: 60}]

  image:
    repository: insitu-worker
    tag: "" # The chart's appVersion.
    pullPolicy: IfNotPresent

  identity:
    # Required: a Secret with key.pem, cert.pem, ca.pem and optionally crl.pem, for the role `pool`.
    existingSecret: ""
    # For a Secret with other keys, such as [{key: tls.key, path: key.pem}, ...].
    items: []

  data:
    # The claim to mount, read-only, at /data.
    existingClaim: ""
    subPath: ""

  # Further keys of the daemon's file: see docs/configuration.md. Helm reads an unquoted no, y or
  # 007 as a bool or a number, so quote names.
  config: {}
  # The same as text, which Helm leaves as it is: --set-file pool.configText=FILE.
  configText: ""
  # How long a stopping pod waits for running work.
  drainSeconds: 25
  # MiB of the node's disk for partitions that do not fit in memory. 0 turns spilling off.
  spillMi: 10240

  # The daemon sizes its threads and caches by the limits.
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {cpu: "2", memory: 4Gi}
  gpu:
    # Asks for one device, and sets the daemon's `gpu` unless its configuration does.
    enabled: false
    resource: nvidia.com/gpu

  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  podLabels: {}
  podAnnotations: {}
  serviceAccountName: ""
  runtimeClassName: ""
  priorityClassName: ""
  nodeSelector: {}
  affinity: {}
  tolerations: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
