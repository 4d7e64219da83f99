{{/* Takes (list $ "server") or (list $ "client"). */}}
{{- define "kube-extender.tlsSecret" -}}
{{- $ := first . -}}
{{- if eq $.Values.tls.source "existingSecret" -}}
{{- $message := printf "tls.existingSecret.%s must name a Secret when tls.source is existingSecret" (last .) -}}
{{ get $.Values.tls.existingSecret (last .) | required $message }}
{{- else -}}
{{ include "kube-extender.fullname" $ }}-{{ last . }}-tls
{{- end -}}
{{- end }}

{{/* What the server certificate covers. Loopback is there for `kubectl port-forward`. */}}
{{- define "kube-extender.serverNames" -}}
{{- $service := include "kube-extender.fullname" . -}}
{{- $host := include "kube-extender.host" . -}}
{{- /* Even while the webhook is off, so that the replicas already have this name when it is turned on. */ -}}
{{- $webhook := printf "%s-webhook.%s.svc" $service .Release.Namespace -}}
{{- $usual := list $host (printf "%s.cluster.local" $host) (trimSuffix ".svc" $host) $service $webhook "localhost" "127.0.0.1" -}}
{{- $names := dict "dnsNames" list "ipAddresses" list -}}
{{- range append (concat $usual .Values.tls.extraHosts) .Values.service.clusterIP | compact | uniq -}}
{{- $kind := regexMatch "^[0-9.]+$|:" . | ternary "ipAddresses" "dnsNames" -}}
{{- $_ := set $names $kind (append (get $names $kind) .) -}}
{{- end -}}
{{ toYaml $names }}
{{- end }}
