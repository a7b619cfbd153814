replicaCount: 3
image: {repository: example/ebbtide, digest: "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
database: {existingSecret: agent-database}
broker: {existingSecret: agent-redis, secretKey: redis-url}
policy:
  keep_audit: 30d
  defaults: {keep_contexts: 30d, sweep_schedule: every 1h}
  tenants:
    "007": {keep_contexts: forever}
    'eu "bank".no': {keep_contexts: 7d, timezone: Europe/Oslo}
  retry: {attempts: 3}
  pacing: {contexts_per_second: 1000000}
  layouts: {native: {}}
extraEnv: [{name: PGSSLROOTCERT, value: /etc/database/ca.crt}]
extraVolumeMounts: [{name: ca, mountPath: /etc/database, readOnly: true}]
extraVolumes: [{name: ca, secret: {secretName: database-ca}}]
podMonitor: {enabled: true, labels: {release: monitoring}}
prometheusRule: {enabled: true, labels: {release: monitoring}}
networkPolicy:
  enabled: true
  from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  egress: [{ports: [{port: 5432}, {port: 6379}]}]
imagePullSecrets: [{name: pull}]
serviceAccountName: default
podAnnotations: {team: data}
podLabels: {tier: "1"}
podSecurityContext: {fsGroup: 10001}
priorityClassName: system-cluster-critical
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: spot, operator: Exists}]
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, podAffinityTerm: {topologyKey: kubernetes.io/hostname}}
