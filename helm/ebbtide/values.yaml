# standalone: this chart runs a Deployment.
# sidecar: it renders no pod, and a host chart includes its container. See helm/example-host.
mode: standalone

image:
  # Build the Dockerfile and push it where your cluster can pull.
  repository: ebbtide
  # Empty: the chart's appVersion.
  tag: ""
  # sha256:..., used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent

database:
  # Required: a Secret in the release's namespace that holds the URL of the database to sweep.
  existingSecret: ""
  secretKey: url

# With neither url nor existingSecret, each pod uses a broker embedded in it.
broker:
  # redis://HOST:6379/0. A URL with a password goes in a Secret.
  url: ""
  existingSecret: ""
  secretKey: url
  # EBBTIDE_NAME, which keeps releases on one Redis apart. Empty: NAMESPACE.FULLNAME.
  name: ""

# A second database, which records holds and erasures so that they outlast a restore of the first.
journal:
  # A Secret that holds its URL. Use PostgreSQL. Without one, each pod keeps a file that goes with the pod.
  existingSecret: ""
  secretKey: url

# Named tokens for the console at /console/ and the API at /v1. Both are off until there is a token.
apiTokens:
  # A Secret that holds NAME:ROLE:SECRET, separated by commas. The roles are viewer, privacy and admin.
  existingSecret: ""
  secretKey: tokens

# One more token, which has the role admin and the name "default".
api:
  # A Secret that holds the token.
  existingSecret: ""
  secretKey: token

# Signs deletion events. A policy that has [webhook] needs it.
webhook:
  # A Secret that holds the signing secret, whsec_...
  existingSecret: ""
  secretKey: secret

# The policy file, key for key. Empty, it deletes nothing. Without keep_deleted, deleting is final.
# Quote tenant names: YAML reads 007 as 7 and no as false, which would leave the real tenant on the defaults.
#   policy:
#     defaults: {keep_contexts: 30d}
#     tenants:
#       "acme": {keep_contexts: 7d}
#     layouts:
#       adk: {}
policy: {}
# Or the file itself: --set-file policyToml=ebbtide.toml
policyToml: ""

# Serves /metrics, /healthz and /readyz, and with a token also /console/ and /v1.
port: 9712

# A name inside the cluster for that port. A sidecar's own host needs none: it calls localhost.
service:
  enabled: false
  annotations: {}

# docs/performance.md has the measurements behind these.
resources:
  requests: {cpu: 50m, memory: 160Mi}
  limits: {memory: 384Mi}

securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}

# More for the container and its pod, such as the database's CA certificate, the volume of the uploads
# that `files` names, or the AWS_* variables for a bucket.
extraEnv: []
extraVolumeMounts: []
extraVolumes: []

# Empty: RELEASE-ebbtide, or RELEASE where that already says ebbtide.
fullnameOverride: ""

# The Prometheus job label that the PodMonitor sets and the alerts read. Empty: ebbtide/NAMESPACE/FULLNAME.
prometheusJob: ""

# These two need the Prometheus Operator. Give them the labels by which your Prometheus selects.
podMonitor:
  enabled: false
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}
  # Where your copy of docs/runbook.md is served, for the alerts' links.
  runbookUrl: ""
  # Names of alerts to leave out.
  disabled: []

# The rest is for standalone mode only.

# More than one needs a broker.
replicaCount: 1

networkPolicy:
  enabled: false
  # Peers that may reach the port. Empty: the pods of this namespace.
  from: []
  # Rules that reach the databases, the broker, S3 and the webhook; DNS is added. Empty: egress is not limited.
  egress: []

imagePullSecrets: []
serviceAccountName: ""
podAnnotations: {}
podLabels: {}
podSecurityContext: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
