apiVersion: v2
name: ebbtide
description: A retention worker for AI-agent data, as a Deployment or as a sidecar in another chart's pod
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.25.0-0"
keywords: [retention, agents, postgresql]
annotations:
  licenses: Apache-2.0
