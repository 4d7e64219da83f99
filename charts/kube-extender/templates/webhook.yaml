{{- with $webhook := include "kube-extender.webhook" . | fromYaml }}
apiVersion: v1
kind: Service
metadata:
  {{- include "kube-extender.metadata" (list $ "webhook" "-webhook") | nindent 2 }}
spec:
  # Every replica answers, not only the leader.
  selector:
    {{- include "kube-extender.selectorLabels" (list $ "extender") | nindent 4 }}
  ports:
    - {name: webhook, port: {{ $webhook.port }}, targetPort: webhook}
{{- /* With tls.source helm, the configuration is in tls-helm.yaml, which alone knows the CA. */}}
{{- if ne $.Values.tls.source "helm" }}
{{- $ca := "" }}
{{- if eq $.Values.tls.source "existingSecret" }}
{{- $ca = $webhook.caBundle }}
{{- if not (or $ca (regexMatch "inject" (keys ($webhook.annotations | default dict) | join " "))) }}
{{- $secret := lookup "v1" "Secret" $.Release.Namespace (include "kube-extender.tlsSecret" (list $ "server")) }}
{{- $ca = dig "data" "ca.crt" "" $secret | b64dec | required "webhook.caBundle: give the CA of tls.existingSecret.server, since that Secret cannot be read now" }}
{{- end }}
{{- end }}
---
{{ include "kube-extender.webhookConfiguration" (list $ $ca) }}
{{- end }}
{{- end }}
