{{- $controller := list . "controller" }}
{{- if include "hypervisor.runs" $controller }}
# Checks the config, the token, the panel and the rights that the controller has.
apiVersion: v1
kind: Pod
metadata:
  {{- include "hypervisor.metadata" (list . "controller-test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  {{- include "hypervisor.podSpec" $controller | nindent 2 }}
  containers:
    - name: doctor
      args:
        {{- include "hypervisor.commonArgs" $controller | nindent 8 }}
        {{- with .Values.controller.extraArgs }}{{ toYaml . | nindent 8 }}{{ end }}
        - doctor
      {{- include "hypervisor.container" $controller | nindent 6 }}
  {{- include "hypervisor.storage" $controller | trimPrefix "\n" | nindent 2 }}
{{- end }}
