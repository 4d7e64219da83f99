# What `tls.source: certManager` renders, for those who manage certificates apart from the chart.
# It fills the Secrets kube-extender-server-tls and kube-extender-client-tls; use them with
# `tls.source: existingSecret`. For another Service or namespace, change the dnsNames too.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: kube-extender-self-signed, namespace: kube-extender}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: kube-extender-ca, namespace: kube-extender}
spec:
  isCA: true
  commonName: kube-extender-ca
  secretName: kube-extender-ca
  # kube-scheduler reads its CA once, so the CA lasts long and keeps its key when renewed.
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: kube-extender-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: kube-extender-ca, namespace: kube-extender}
spec:
  ca: {secretName: kube-extender-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: kube-extender-server, namespace: kube-extender}
spec:
  secretName: kube-extender-server-tls
  commonName: kube-extender
  dnsNames:
    - kube-extender.kube-extender.svc
    - kube-extender.kube-extender.svc.cluster.local
    - kube-extender.kube-extender
    - kube-extender
    - kube-extender-webhook.kube-extender.svc
    - localhost
  ipAddresses: [127.0.0.1]
  usages: [digital signature, server auth]
  duration: 2160h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {kind: Issuer, name: kube-extender-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: kube-extender-client, namespace: kube-extender}
spec:
  secretName: kube-extender-client-tls
  commonName: kube-scheduler
  usages: [digital signature, client auth]
  duration: 2160h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {kind: Issuer, name: kube-extender-ca}
