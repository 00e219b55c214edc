#!/bin/sh
# Prints the chart as plain manifests, with its default values. $HELM names the program.
set -eu

echo "# Rendered from deploy/helm/runprobe by \`make manifests\`. For Kubernetes 1.31 and later."
"${HELM:-helm}" template runprobe "$(dirname "$0")/../helm/runprobe" --namespace runprobe \
    --kube-version 1.31.0 --set createNamespace=true
