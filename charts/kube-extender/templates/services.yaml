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
  clusterIP: None
  # A replica that cannot sync is the one whose metrics matter most.
  publishNotReadyAddresses: true
  selector:
    {{- include "kube-extender.selectorLabels" $extender | nindent 4 }}
  ports:
    - {name: ops, port: 8080, targetPort: ops}
