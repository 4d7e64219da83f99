#!/bin/sh
# Make or renew the certificates for a Service, and print them as two Secrets:
#
#   certs/generate.sh [SERVICE [NAMESPACE [DIRECTORY]]] | kubectl apply -f -
#
# Keep DIRECTORY: running this again on it renews the certificates under the same CA.
set -eu

here=$(dirname "$0")
service=${1:-kube-extender}
namespace=${2:-kube-extender}
out=${3:-$here/out}

# `make demo` and `make test` leave the command in the checkout's virtual environment.
PATH=$PATH:$here/../.venv/bin
if ! command -v kube-extender >/dev/null; then
  echo "kube-extender is not on PATH; install it, or run 'make demo' first" >&2
  exit 1
fi

kube-extender certs --out "$out" \
  --host "$service" \
  --host "$service.$namespace" \
  --host "$service.$namespace.svc" \
  --host "$service-webhook.$namespace.svc" \
  --host "$service.$namespace.svc.cluster.local" >&2

if [ -t 1 ]; then
  echo "The Secrets hold keys, so they are not shown. Pipe this command to 'kubectl apply -f -'." >&2
  exit 0
fi

for side in server client; do
  cat <<MANIFEST
---
apiVersion: v1
kind: Secret
metadata:
  name: "$service-$side-tls"
  namespace: "$namespace"
type: kubernetes.io/tls
data:
MANIFEST
  for file in ca.crt tls.crt tls.key; do
    echo "  $file: $(base64 <"$out/$side/$file" | tr -d '\n')"
  done
done
