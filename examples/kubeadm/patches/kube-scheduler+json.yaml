# A kubeadm patch that starts the cluster's own kube-scheduler with the extender; see docs/install.md.
# It is a JSON patch because a strategic merge would replace the command rather than add to it.
- op: add
  path: /spec/containers/0/command/-
  value: --config=/etc/extender-scheduler/config.yaml
- op: add
  path: /spec/containers/0/volumeMounts/-
  value: {name: extender-config, mountPath: /etc/extender-scheduler, readOnly: true}
- op: add
  path: /spec/containers/0/volumeMounts/-
  value: {name: extender-client, mountPath: /etc/extender-client, readOnly: true}
- op: add
  path: /spec/volumes/-
  value:
    name: extender-config
    hostPath: {path: /etc/kubernetes/kube-extender/scheduler, type: Directory}
- op: add
  path: /spec/volumes/-
  value:
    name: extender-client
    hostPath: {path: /etc/kubernetes/kube-extender/client, type: Directory}
