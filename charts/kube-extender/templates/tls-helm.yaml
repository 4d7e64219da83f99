{{- if eq .Values.tls.source "helm" }}
{{- $caName := printf "%s-ca" (include "kube-extender.fullname" .) }}
{{- $ca := dict }}
{{- with (lookup "v1" "Secret" .Release.Namespace $caName).data }}
{{- $ca = buildCustomCert (get . "tls.crt") (get . "tls.key") }}
{{- else }}
{{- $ca = genCA "kube-extender-ca" 3650 }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "kube-extender.metadata" (list $ "extender" "-ca") | nindent 2 }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}

{{- $days := int .Values.tls.helm.leafDays }}
{{- $now := now | unixEpoch | int64 }}
{{- $server := include "kube-extender.serverNames" . | fromYaml | merge (dict "commonName" "kube-extender") }}
{{- $client := dict "commonName" (first .Values.tls.clientNames) "dnsNames" list "ipAddresses" list }}
{{- range $side, $subject := dict "server" $server "client" $client }}
{{- /* A template cannot read a certificate, so annotations record what it was made from, and when. */}}
{{- $inputs := list $subject $days $ca.Cert | toJson | sha256sum }}
{{- $old := lookup "v1" "Secret" $.Release.Namespace (include "kube-extender.tlsSecret" (list $ $side)) }}
{{- $noted := dig "metadata" "annotations" dict $old }}
{{- $renewAfter := get $noted "kube-extender.io/renew-after" | int64 }}
{{- $data := $old.data }}
{{- if or (ne (get $noted "kube-extender.io/inputs") $inputs) (ge $now $renewAfter) }}
{{- /* kube-scheduler opens many connections in a burst, and an RSA key makes each handshake cost more. */}}
{{- $leaf := genSignedCertWithKey $subject.commonName $subject.ipAddresses $subject.dnsNames $days $ca (genPrivateKey "ecdsa") }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) }}
{{- $renewAfter = add $now (div (mul $days 86400) 2) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "kube-extender.metadata" (list $ "extender" (printf "-%s-tls" $side)) | nindent 2 }}
  annotations:
    kube-extender.io/inputs: {{ quote $inputs }}
    kube-extender.io/renew-after: {{ quote $renewAfter }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
{{- if include "kube-extender.webhook" . }}
---
{{ include "kube-extender.webhookConfiguration" (list $ $ca.Cert) }}
{{- end }}
{{- end }}
