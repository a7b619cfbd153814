apiVersion: v2
name: example-host
description: An agent's chart that runs ebbtide as a sidecar
version: 0.3.0
dependencies:
  - name: ebbtide
    version: ">=0.1.0"
    repository: file://../ebbtide
