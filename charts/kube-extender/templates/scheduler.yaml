{{- if .Values.scheduler.enabled }}
{{- $name := printf "%s-scheduler" (include "kube-extender.fullname" .) }}
{{- $scheduler := list $ "scheduler" }}
{{- $config := include "kube-extender.schedulerConfig" . }}
{{- $version := include "kube-extender.schedulerVersion" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kube-extender.metadata" (append $scheduler "-scheduler") | nindent 2 }}
data:
  config.yaml: |
    {{- $config | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kube-extender.metadata" (append $scheduler "-scheduler") | nindent 2 }}
spec:
  replicas: {{ .Values.scheduler.replicaCount }}
  {{- include "kube-extender.rollout" $scheduler | nindent 2 }}
  template:
    metadata:
      labels:
        {{- include "kube-extender.podLabels" $scheduler | nindent 8 }}
      annotations:
        # kube-scheduler reads its configuration and its CA only at start.
        checksum/config: {{ print $config .Values.tls.source | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "kube-extender.podSettings" $scheduler | nindent 6 }}
      containers:
        - name: kube-scheduler
          image: {{ include "kube-extender.image" (list .Values.scheduler.image $version) | quote }}
          imagePullPolicy: {{ .Values.scheduler.image.pullPolicy }}
          command: [kube-scheduler]
          args:
            - --config=/etc/extender-scheduler/config.yaml
            - {{ printf "--bind-address=%s" .Values.listenAddress | quote }}
            - --secure-port=10259
            {{- /* Tokens still work on its port, and the chart needs no right in kube-system. */}}
            - --authentication-skip-lookup=true
            {{- range .Values.scheduler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 10259}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 15
            failureThreshold: 8
          readinessProbe:
            {{- /* /readyz came with 1.31. */}}
            httpGet: {path: {{ semverCompare ">=1.31.0" $version | ternary "/readyz" "/healthz" }}, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 15
          resources:
            {{- toYaml .Values.scheduler.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/extender-scheduler, readOnly: true}
            - {name: tls, mountPath: /etc/extender-client, readOnly: true}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        - name: tls
          secret:
            secretName: {{ include "kube-extender.tlsSecret" (list $ "client") | quote }}
{{- end }}
