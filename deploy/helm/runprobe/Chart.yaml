apiVersion: v2
name: runprobe
description: A node agent that records why ML runs are slow, and exports it over OpenTelemetry
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
