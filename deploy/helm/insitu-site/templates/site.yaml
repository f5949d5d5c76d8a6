{{- $values := .Values -}}
{{- $settings := dict
  "name" (required "name must be the site's name, as its certificate has it" $values.name)
  "coordinator" (required "coordinator must be the HOST:PORT to dial" $values.coordinator) -}}
{{- $env := list -}}
{{- with $values.proxy -}}
  {{- if and .url .existingSecret }}{{ fail "set only one of proxy.url and proxy.existingSecret" }}{{ end -}}
  {{- with .url }}{{ $_ := set $settings "proxy" . }}{{ end -}}
  {{- with .existingSecret -}}
    {{- $env = list (dict "name" "INSITU_WORKER__PROXY" "valueFrom" (dict "secretKeyRef" (dict "name" . "key" "url"))) -}}
  {{- end -}}
{{- end -}}
{{- $site := dict "root" . "component" "site" "program" "worker" "name" (include "insitu.name" .)
  "values" $values "prefix" "" "settings" $settings "env" $env
  "owned" (dict "name" "name" "coordinator" "coordinator" "proxy" "proxy") -}}

{{ include "insitu.configMap" $site }}
---
{{ include "insitu.singleton" $site }}
---
{{ include "insitu.httpService" $site }}

{{- with $values.networkPolicy }}
{{- if .enabled }}
  {{- /* With a proxy, the site talks to nothing else. */ -}}
  {{- $address := $values.proxy.url | trimPrefix "http://" | trimSuffix "/" | default $values.coordinator -}}
  {{- if and $values.proxy.existingSecret (not (and .to .port)) -}}
    {{- fail "with proxy.existingSecret, networkPolicy.to and networkPolicy.port must say where the proxy is" -}}
  {{- end -}}
  {{- $to := .to -}}
  {{- if not $to -}}
    {{- $cidr := include "insitu.cidr" $address | required (printf "a NetworkPolicy cannot name a host: set networkPolicy.to to the addresses or pods behind %s, as in [{ipBlock: {cidr: 203.0.113.7/32}}]" $address) -}}
    {{- $to = list (dict "ipBlock" (dict "cidr" $cidr)) -}}
  {{- end -}}
  {{- $port := .port | default (regexFind "[0-9]+$" $address | atoi) -}}
  {{- $_ := set $site "egress" (list (dict "to" $to "ports" (list (dict "protocol" "TCP" "port" $port)))) }}
---
{{ include "insitu.networkPolicy" $site }}
{{- end }}
{{- end }}
