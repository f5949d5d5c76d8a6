# Required: the site's name, as its certificate and the coordinator have it.
name: ""
# Required: the HOST:PORT to dial.
coordinator: ""
proxy:
  # http://HOST:PORT
  url: ""
  # For a proxy with a password: a Secret whose key `url` is http://USER:PASSWORD@HOST:PORT.
  existingSecret: ""

image:
  repository: insitu-worker
  tag: "" # The chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []

identity:
  # Required: a Secret with key.pem, cert.pem, ca.pem and optionally crl.pem, for the role `site`.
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
# The same as text, which Helm leaves as it is: --set-file configText=FILE.
configText: ""
# How long a stopping pod waits for running work.
drainSeconds: 25

# The audit log, approvals and models. The claim outlives `helm uninstall`.
persistence:
  existingClaim: ""
  size: 20Gi
  storageClass: "" # The cluster's default.
  accessMode: ReadWriteOnce

http:
  # A Secret with a password of 12 characters or more. Without one, /metrics is only on
  # the pod's loopback. With one, also set networkPolicy.httpFrom.
  existingSecret: ""
  passwordKey: password
  # HTTPS, with the daemon's own certificate.
  tls: true

networkPolicy:
  enabled: true
  # The peers behind the coordinator's address, or the proxy's if there is one. Required, unless
  # that is an IP address.
  to: []
  # Their port. 0 takes it from the address. For pods, give theirs and not their Service's.
  port: 0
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
