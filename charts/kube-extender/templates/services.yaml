{{- $extender := list $ "extender" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "kube-extender.metadata" (append $extender "") | nindent 2 }}
spec:
  {{- with .Values.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    {{- include "kube-extender.selectorLabels" $extender | nindent 4 }}
    # The leader puts this label on its own pod.
    kube-extender.io/leader: {{ include "kube-extender.fullname" . | quote }}
  ports:
    - {name: verbs, port: {{ .Values.service.port }}, targetPort: verbs}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "kube-extender.metadata" (list $ "metrics" "-metrics") | nindent 2 }}
spec:
  {{- include "kube-extender.metricsService" $extender | nindent 2 }}
