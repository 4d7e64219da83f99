{{- if eq .Values.tls.source "certManager" }}
{{- $name := include "kube-extender.fullname" . }}
{{- $issuer := .Values.tls.certManager.issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "kind" "Issuer" "name" (printf "%s-ca" $name) }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "kube-extender.metadata" (list $ "extender" "-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "kube-extender.metadata" (list $ "extender" "-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: kube-extender-ca
  secretName: {{ $name }}-ca
  # kube-scheduler reads its CA once, so the CA lasts long and keeps its key when renewed.
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "kube-extender.metadata" (list $ "extender" "-ca") | nindent 2 }}
spec:
  ca:
    secretName: {{ $name }}-ca
{{- end }}
{{- range $side := list "server" "client" }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "kube-extender.metadata" (list $ "extender" (printf "-%s" $side)) | nindent 2 }}
spec:
  secretName: {{ include "kube-extender.tlsSecret" (list $ $side) }}
  {{- if eq $side "server" }}
  commonName: kube-extender
  {{- include "kube-extender.serverNames" $ | nindent 2 }}
  {{- else }}
  commonName: {{ first $.Values.tls.clientNames | quote }}
  {{- end }}
  usages: [digital signature, {{ $side }} auth]
  duration: {{ $.Values.tls.certManager.leafDuration }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    {{- toYaml $issuer | nindent 4 }}
{{- end }}
{{- end }}
