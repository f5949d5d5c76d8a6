{{- $values := .Values -}}
{{- $sites := dict -}}
{{- $egress := $values.networkPolicy.extraEgress -}}
{{- range $values.sites -}}
  {{- if hasKey $sites .name }}{{ fail (printf "sites lists %q twice" .name) }}{{ end -}}
  {{- $_ := set $sites .name (.address | default "dials_in") -}}
  {{- with .address -}}
    {{- $rule := dict "ports" (list (dict "protocol" "TCP" "port" (regexFind "[0-9]+$" . | atoi))) -}}
    {{- with include "insitu.cidr" . }}{{ $_ := set $rule "to" (list (dict "ipBlock" (dict "cidr" .))) }}{{ end -}}
    {{- $egress = append $egress $rule -}}
  {{- end -}}
{{- end -}}
{{- $coordinator := dict "root" . "component" "coordinator" "program" "coordinator"
  "name" (include "insitu.name" .) "values" $values "prefix" "" "env" list "egress" $egress
  "ports" (list (dict "name" "grpc" "containerPort" 7000))
  "settings" (dict "listen" "0.0.0.0:7000" "sites" $sites "spill" "/spill" "spill_mb" $values.spillMi)
  "owned" (dict "listen" "service.port" "sites" "sites" "spill" "spillMi" "spill_mb" "spillMi") -}}

{{ include "insitu.configMap" $coordinator }}
---
{{ include "insitu.singleton" $coordinator }}
---
{{ include "insitu.httpService" $coordinator }}
---
{{- with $values.service }}
apiVersion: v1
kind: Service
metadata:
  {{- include "insitu.metadata" $coordinator | nindent 2 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .type }}
  # There is no other pod to go to, and a draining coordinator still needs its sites.
  publishNotReadyAddresses: true
  {{- with .loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{- toYaml . | nindent 4 }}
  {{- end }}
  selector: {{- include "insitu.selector" $coordinator | nindent 4 }}
  ports:
    # No appProtocol: TLS must reach the coordinator untouched.
    - name: tls
      port: {{ int64 .port }}
      targetPort: grpc
      {{- with .nodePort }}
      nodePort: {{ int64 . }}
      {{- end }}
{{- end }}

{{- if $values.networkPolicy.enabled }}
  {{- $rule := dict "ports" (list (dict "protocol" "TCP" "port" 7000)) -}}
  {{- with $values.networkPolicy.from -}}
    {{- $pool := include "insitu.selector" (dict "root" $ "component" "pool") | fromYaml -}}
    {{- $_ := set $rule "from" (append . (dict "podSelector" (dict "matchLabels" $pool))) -}}
  {{- end -}}
  {{- $_ := set $coordinator "ingress" (list $rule) }}
---
{{ include "insitu.networkPolicy" $coordinator }}
{{- end }}
