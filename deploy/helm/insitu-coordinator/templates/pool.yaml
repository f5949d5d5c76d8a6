{{- if .Values.pool.enabled -}}
{{- $values := .Values.pool -}}
{{- $service := include "insitu.name" . -}}
{{- range $file := list $values.config (fromYaml $values.configText) -}}
  {{- $block := get $file "pool" -}}
  {{- if and (kindIs "map" $block) (or (hasKey $block "spill") (hasKey $block "spill_mb")) -}}
    {{- fail "the chart sets the pool's `spill` and `spill_mb`: remove them, and use the value pool.spillMi" -}}
  {{- end -}}
{{- end -}}
{{- /* The environment merges into a `pool` block, wherever the user has one. */ -}}
{{- $env := list
  (dict "name" "INSITU_WORKER__NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name")))
  (dict "name" "INSITU_WORKER__POOL__SPILL" "value" ($values.spillMi | empty | ternary "/tmp" "/spill"))
  (dict "name" "INSITU_WORKER__POOL__SPILL_MB" "value" (int64 $values.spillMi | toString)) -}}
{{- $pool := dict "root" . "component" "pool" "program" "worker" "name" (print $service "-pool")
  "values" $values "prefix" "pool." "env" $env
  "settings" (dict "coordinator" (printf "%s:%d" $service (int64 .Values.service.port)))
  "owned" (dict "name" "pool.replicas, since each pod has its own name" "coordinator" "service.port") -}}

{{ include "insitu.configMap" $pool }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "insitu.metadata" $pool | nindent 2 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ int64 $values.replicas }}
  {{- end }}
  strategy:
    # No surge: a new pod could wait for ever for the GPU that an old one holds.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 25%}
  selector:
    matchLabels: {{- include "insitu.selector" $pool | nindent 6 }}
  template: {{- include "insitu.pod" $pool | nindent 4 }}
---
{{ include "insitu.httpService" $pool }}

{{- with $values.autoscaling }}
{{- if .enabled }}
{{- if gt (int64 .minReplicas) (int64 .maxReplicas) }}
  {{- fail "pool.autoscaling.minReplicas is above maxReplicas" }}
{{- end }}
{{- if not (or .metrics (dig "requests" "cpu" "" $values.resources) (dig "limits" "cpu" "" $values.resources)) }}
  {{- fail "pool.autoscaling by CPU needs pool.resources.requests.cpu" }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "insitu.metadata" $pool | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $pool.name }}}
  minReplicas: {{ int64 .minReplicas }}
  maxReplicas: {{ int64 .maxReplicas }}
  metrics:
    {{- if .metrics }}{{ toYaml .metrics | nindent 4 }}{{ else }}
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int64 .cpuPercent }}}
    {{- end }}
  behavior: {{- toYaml .behavior | nindent 4 }}
{{- end }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
  {{- $labels := include "insitu.selector" (dict "root" . "component" "coordinator") | fromYaml -}}
  {{- $rule := dict "to" (list (dict "podSelector" (dict "matchLabels" $labels))) "ports" (list (dict "protocol" "TCP" "port" 7000)) -}}
  {{- $_ := set $pool "egress" (prepend .Values.networkPolicy.poolExtraEgress $rule) }}
---
{{ include "insitu.networkPolicy" $pool }}
{{- end }}
{{- end }}
