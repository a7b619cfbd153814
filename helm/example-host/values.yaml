replicaCount: 2

# Runs ebbtide as a native sidecar, which needs Kubernetes 1.29. A Job needs this in order to end.
nativeSidecar: false

# A web server stands in for your agent.
agent:
  image: python:3.11-slim-bookworm
  command: [python3, -m, http.server, "8080", --directory, /srv]

ebbtide:
  mode: sidecar
  database:
    existingSecret: agent-database
  # As it stands, this example deletes nothing. To keep conversations for 30 days:
  # policy:
  #   defaults: {keep_contexts: 30d}
