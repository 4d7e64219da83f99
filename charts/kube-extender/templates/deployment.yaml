{{- $name := include "kube-extender.fullname" . }}
{{- $extender := list $ "extender" }}
{{- $builtIn := include "kube-extender.builtInScheduler" . | fromYaml }}
{{- $webhook := include "kube-extender.webhook" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kube-extender.metadata" (append $extender "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  {{- include "kube-extender.rollout" $extender | nindent 2 }}
  template:
    metadata:
      labels:
        {{- include "kube-extender.podLabels" $extender | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "kube-extender.podSettings" $extender | nindent 6 }}
      containers:
        - name: extender
          image: {{ include "kube-extender.image" (list .Values.image .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - {{ printf "--host=%s" .Values.listenAddress | quote }}
            - --port=8443
            - --ops-port=8080
            {{- if $webhook }}
            - --webhook-port={{ $webhook.port }}
            - --webhook-scheduler={{ include "kube-extender.webhookScheduler" . }}
            {{- end }}
            - --mode={{ .Values.mode }}
            {{- if include "kube-extender.plansAhead" . }}
            - --plan-ahead
            - --plan-ahead-min-nodes={{ int .Values.planAhead.minNodes }}
            {{- end }}
            - --log-level={{ .Values.logLevel }}
            {{- include "kube-extender.placementArgs" . | nindent 12 }}
            - --tls-cert=/etc/extender-server/tls.crt
            - --tls-key=/etc/extender-server/tls.key
            - --client-ca=/etc/extender-server/ca.crt
            {{- range .Values.tls.clientNames }}
            - {{ printf "--client-name=%s" . | quote }}
            {{- end }}
            {{- /* Even one replica has a rival while it is being replaced. */}}
            - --leader-elect
            - --lease-name={{ $name }}
            {{- range include "kube-extender.behindSchedulers" . | fromYamlArray }}
            - --behind-scheduler={{ . }}
            {{- end }}
            {{- range .Values.evictFor }}
            {{- if and (eq . "shares") (not $.Values.sharedGpus.enabled) }}
            {{- fail "evictFor: shares needs sharedGpus.enabled" }}
            {{- end }}
            - --evict-for={{ . }}
            {{- end }}
            {{- if .Values.sharedGpus.preemption }}
            {{- if not .Values.sharedGpus.enabled }}
            {{- fail "sharedGpus.preemption needs sharedGpus.enabled" }}
            {{- end }}
            - --preempt-shares
            {{- end }}
            {{- with $builtIn.name }}
            - --scheduler-name={{ . }}
            {{- end }}
            {{- with $builtIn.rescued }}
            - --rescue-scheduler={{ . }}
            - --rescue-lease={{ $builtIn.lease }}
            {{- end }}
            {{- if and $builtIn (not .Values.builtInScheduler.preemption) }}
            - --no-preemption
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: KUBE_EXTENDER_POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: KUBE_EXTENDER_POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: verbs, containerPort: 8443}
            - {name: ops, containerPort: 8080}
            {{- if $webhook }}
            - {name: webhook, containerPort: {{ $webhook.port }}}
            {{- end }}
          {{- include "kube-extender.probes" . | nindent 10 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          # Whole directories: a subPath mount would never see a renewed certificate or a new policy.
          volumeMounts:
            - {name: tls, mountPath: /etc/extender-server, readOnly: true}
            - {name: policy, mountPath: /etc/extender-policy, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: {{ include "kube-extender.tlsSecret" (list $ "server") | quote }}
        - name: policy
          configMap:
            name: {{ $name }}-policy
