{{- if .Values.monitoring.dashboard.enabled }}
{{- $ours := include "kube-extender.seriesSelector" . }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $panels := list }}
{{- range $index, $panel := (.Files.Get "files/panels.yaml" | fromYaml).panels }}
{{- $target := dict "refId" "A" "expr" (replace "$ours" $ours $panel.query) "legendFormat" $panel.legend }}
{{- $panels = append $panels (dict
      "id" (add1 $index)
      "type" "timeseries"
      "title" $panel.title
      "datasource" $source
      "gridPos" (dict "w" 8 "h" 8 "x" (mul 8 (mod $index 3)) "y" (mul 8 (div $index 3)))
      "fieldConfig" (dict "defaults" (dict "unit" $panel.unit) "overrides" list)
      "targets" (list $target)) }}
{{- end }}
{{- $release := printf "%s/%s" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kube-extender.metadata" (list $ "metrics" "-dashboard") | nindent 2 }}
    {{- with .Values.monitoring.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  {{ .Release.Namespace }}-{{ include "kube-extender.fullname" . }}.json: |
    {{- dict
      "uid" (printf "kube-extender-%s" (sha256sum $release | trunc 12))
      "title" (printf "kube-extender (%s)" $release)
      "schemaVersion" 39
      "refresh" "30s"
      "time" (dict "from" "now-3h" "to" "now")
      "templating" (dict "list" (list (dict "name" "datasource" "type" "datasource" "query" "prometheus")))
      "panels" $panels
      | toPrettyJson | nindent 4 }}
{{- end }}
