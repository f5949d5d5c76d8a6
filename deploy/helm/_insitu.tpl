{{/*
What both charts share. Each links to this file, and `helm package` copies it in.

A "daemon" is a dict of:
  root       the chart's context
  component  site, coordinator or pool
  program    worker or coordinator
  name       the name of its workload and its ConfigMap
  values     its values: image, identity, config, configText, resources and so on
  prefix     the path to those values, for messages
  settings   the keys that the chart writes into its configuration file
  owned      for each key that the user may not set, the value to use in its place
  env, ports what only this daemon has

Numbers and users' text reach YAML only through toYaml, quote or int64. Helm would print a
bare 1000000 as 1e+06.
*/}}

{{/* A DNS label, with room for a suffix and for the hash that a StatefulSet adds. */}}
{{- define "insitu.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (hasPrefix "insitu" $name) }}{{ $name = print "insitu-" $name }}{{ end -}}
{{- if gt (len $name) 46 }}{{ $name = printf "%s-%s" (trunc 37 $name) (sha256sum $name | trunc 8) }}{{ end -}}
{{- $name -}}
{{- end }}

{{- define "insitu.selector" -}}
app.kubernetes.io/name: insitu
app.kubernetes.io/instance: {{ quote .root.Release.Name }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "insitu.labels" -}}
{{ include "insitu.selector" . }}
app.kubernetes.io/version: {{ quote .root.Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{- define "insitu.metadata" -}}
name: {{ .name }}
namespace: {{ quote .root.Release.Namespace }}
labels: {{- include "insitu.labels" . | nindent 2 }}
{{- end }}

{{- define "insitu.httpPort" }}{{ eq .program "coordinator" | ternary 7080 7081 }}{{ end }}

{{/* The daemon's file: configText first, so that its errors name the user's own lines. */}}
{{- define "insitu.configFile" -}}
{{- $text := fromYaml .values.configText -}}
{{- if hasKey $text "Error" }}{{ fail (printf "%sconfigText is not a YAML map: %s" .prefix $text.Error) }}{{ end -}}
{{- $owned := merge (dict "identity" (print .prefix "identity") "state" "persistence" "http" "http" "drain_seconds" (print .prefix "drainSeconds")) .owned -}}
{{- range $key, $value := $owned -}}
  {{- if or (hasKey $.values.config $key) (hasKey $text $key) -}}
    {{- fail (printf "the chart sets `%s`: remove it from %sconfig and %sconfigText, and use the value %s" $key $.prefix $.prefix $value) -}}
  {{- end -}}
{{- end -}}
{{- range $key, $_ := .values.config -}}
  {{- if hasKey $text $key }}{{ fail (printf "`%s` is in both %sconfig and %sconfigText" $key $.prefix $.prefix) }}{{ end -}}
{{- end -}}
{{- $file := deepCopy .values.config -}}
{{- range $key, $value := .settings }}{{ $_ := set $file $key $value }}{{ end -}}
{{- $_ := set $file "identity" "/run/insitu/identity" -}}
{{- $_ := set $file "drain_seconds" .values.drainSeconds -}}
{{- $_ := set $file "http" true -}}
{{- with .root.Values.http -}}
  {{- if .existingSecret -}}
    {{- $_ := set $file "http" (dict "listen" (print "0.0.0.0:" (include "insitu.httpPort" $)) "password_file" "/run/insitu/http/password" "tls" .tls) -}}
  {{- end -}}
{{- end -}}
{{- if and .values.gpu.enabled (not (hasKey $file "gpu")) (not (hasKey $text "gpu")) -}}
  {{- $_ := set $file "gpu" true -}}
{{- end -}}
{{- with .values.configText }}{{ . }}{{ if not (hasSuffix "\n" .) }}{{ "\n" }}{{ end }}{{ end -}}
{{- toYaml $file }}{{ "\n" -}}
{{- end }}

{{- define "insitu.configMap" -}}
{{- $file := include "insitu.configFile" . -}}
{{- if not (hasKey (fromYaml $file) "identity") -}}
  {{- fail (printf "%sconfigText must be `key: value` lines that start in the first column, since the chart adds its own below" .prefix) -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "insitu.metadata" . | nindent 2 }}
data: {{- dict (print .program ".yaml") $file | toYaml | nindent 2 }}
{{- end }}

{{/* A pod template that meets the `restricted` Pod Security Standard. */}}
{{- define "insitu.pod" -}}
{{- $values := .values -}}
{{- $http := .root.Values.http -}}
{{- $file := printf "/etc/insitu/%s.yaml" .program -}}
{{- $probe := list (print "insitu-" .program) "--config" $file "--probe" -}}
{{- $resources := deepCopy $values.resources -}}
{{- if $values.gpu.enabled -}}
  {{- $_ := set $resources "limits" (merge (dict $values.gpu.resource 1) ($resources.limits | default dict)) -}}
{{- end -}}
{{- $ports := .ports | default list -}}
{{- if $http.existingSecret -}}
  {{- $ports = append $ports (dict "name" "http" "containerPort" (include "insitu.httpPort" . | int)) -}}
{{- end -}}
metadata:
  labels: {{- merge (include "insitu.labels" . | fromYaml) $values.podLabels | toYaml | nindent 4 }}
  annotations:
    # A daemon reads its file only at start.
    checksum/config: {{ include "insitu.configFile" . | sha256sum | quote }}
    {{- with $values.podAnnotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  # A daemon takes at most two seconds more than it drains.
  terminationGracePeriodSeconds: {{ add (int64 $values.drainSeconds) 10 }}
  securityContext: {{- toYaml $values.podSecurityContext | nindent 4 }}
  {{- with .root.Values.imagePullSecrets }}
  imagePullSecrets: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- range $key := list "serviceAccountName" "runtimeClassName" "priorityClassName" "nodeSelector" "affinity" "tolerations" }}
  {{- with get $values $key }}{{ dict $key . | toYaml | nindent 2 }}{{ end }}
  {{- end }}
  containers:
    - name: {{ .program }}
      image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args: [--config, {{ $file }}]
      env: {{- concat .env $values.extraEnv | toYaml | nindent 8 }}
      {{- with $ports }}
      ports: {{- toYaml . | nindent 8 }}
      {{- end }}
      # Commands, since the kubelet cannot reach a port on the pod's loopback.
      startupProbe:
        exec: {command: {{ append $probe "live" | toJson }}}
        periodSeconds: 2
        timeoutSeconds: 10
        failureThreshold: 60
      livenessProbe:
        exec: {command: {{ append $probe "live" | toJson }}}
        periodSeconds: 30
        timeoutSeconds: 10
        failureThreshold: 4
      readinessProbe:
        exec: {command: {{ append $probe "ready" | toJson }}}
        periodSeconds: 10
        timeoutSeconds: 10
        failureThreshold: 3
      terminationMessagePolicy: FallbackToLogsOnError
      resources: {{- toYaml $resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: config, mountPath: /etc/insitu, readOnly: true}
        # No subPath, or a renewed certificate would not arrive.
        - {name: identity, mountPath: /run/insitu/identity, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        {{- if $http.existingSecret }}
        - {name: http, mountPath: /run/insitu/http, readOnly: true}
        {{- end }}
        {{- with $values.data }}{{ if .existingClaim }}
        - {name: data, mountPath: /data, readOnly: true, subPath: {{ toJson .subPath }}}
        {{- end }}{{ end }}
        {{- if $values.spillMi }}
        - {name: spill, mountPath: /spill}
        {{- end }}
        {{- if ne .component "pool" }}
        - {name: state, mountPath: /var/lib/insitu}
        {{- end }}
        {{- with $values.extraVolumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
  volumes:
    - name: config
      configMap: {name: {{ .name }}}
    - name: identity
      secret:
        secretName: {{ required (printf "%sidentity.existingSecret must name a Secret with key.pem, cert.pem and ca.pem" .prefix) $values.identity.existingSecret | quote }}
        defaultMode: 288 # 0440: the files belong to root and to fsGroup.
        {{- with $values.identity.items }}
        items: {{- toYaml . | nindent 10 }}
        {{- end }}
    - name: tmp
      emptyDir: {}
    {{- if $http.existingSecret }}
    - name: http
      secret:
        secretName: {{ quote $http.existingSecret }}
        defaultMode: 288
        items: [{key: {{ quote $http.passwordKey }}, path: password}]
    {{- end }}
    {{- with $values.data }}{{ if .existingClaim }}
    - name: data
      # Without readOnly here, the kubelet would give the files to fsGroup.
      persistentVolumeClaim: {claimName: {{ quote .existingClaim }}, readOnly: true}
    {{- end }}{{ end }}
    {{- with $values.spillMi }}
    - name: spill
      # Room above spill_mb, so that the daemon refuses before the kubelet evicts.
      emptyDir: {sizeLimit: {{ add (int64 .) 256 }}Mi}
    {{- end }}
    {{- if ne .component "pool" }}
    - name: state
      persistentVolumeClaim: {claimName: {{ $values.persistence.existingClaim | default (print .name "-state") | quote }}}
    {{- end }}
    {{- with $values.extraVolumes }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}

{{/*
A site or the coordinator, with its state. Unlike a Deployment, a StatefulSet never has two of
its pod at once, not even while a node is cut off.
*/}}
{{- define "insitu.singleton" -}}
{{/* The volume's top folder belongs to root, and `insitu approve` needs one that the daemon owns. */}}
{{- $state := dict "name" (printf "INSITU_%s__STATE" (upper .program)) "value" "/var/lib/insitu/state" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "insitu.metadata" . | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ .name }}-http
  # With OrderedReady, a pod that is not ready would block the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "insitu.selector" . | nindent 6 }}
  template: {{- include "insitu.pod" (merge (dict "env" (prepend .env $state)) .) | nindent 4 }}
{{- with .values.persistence }}
{{- if not .existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "insitu.metadata" (merge (dict "name" (print $.name "-state")) $) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ .accessMode }}]
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .size }}}
{{- end }}
{{- end }}
{{- end }}

{{/* Headless, so that Prometheus finds each pod, and also one that is not ready. */}}
{{- define "insitu.httpService" -}}
{{- if .root.Values.http.existingSecret -}}
apiVersion: v1
kind: Service
metadata: {{- include "insitu.metadata" (merge (dict "name" (print .name "-http")) .) | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "insitu.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ include "insitu.httpPort" . }}, targetPort: http}
{{- end }}
{{- end }}

{{/* Takes a daemon with `ingress` and `egress` rules, and adds those for HTTP and DNS. */}}
{{- define "insitu.networkPolicy" -}}
{{- $all := .root.Values -}}
{{- $ingress := .ingress | default list -}}
{{- if $all.http.existingSecret -}}
  {{- /* A rule with an empty `from` would admit everyone. */ -}}
  {{- with $all.networkPolicy.httpFrom -}}
    {{- $ingress = append $ingress (dict "from" . "ports" (list (dict "protocol" "TCP" "port" (include "insitu.httpPort" $ | int)))) -}}
  {{- end -}}
{{- end -}}
{{- $egress := .egress -}}
{{- with $all.networkPolicy.dns -}}
  {{- $egress = append $egress (dict "to" . "ports" (list (dict "protocol" "UDP" "port" 53) (dict "protocol" "TCP" "port" 53))) -}}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "insitu.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "insitu.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- with $ingress }}
  ingress: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{/* The address block of HOST:PORT if the host is an IP address, and otherwise nothing. */}}
{{- define "insitu.cidr" -}}
{{- $host := regexReplaceAll ":[0-9]+$" . "" -}}
{{- if regexMatch "^[0-9]+(\\.[0-9]+){3}$" $host }}{{ $host }}/32
{{- else if hasPrefix "[" $host }}{{ trimAll "[]" $host }}/128
{{- end -}}
{{- end }}
