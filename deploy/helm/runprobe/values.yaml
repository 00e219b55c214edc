# docs/install.md explains how to use these, and docs/security.md what each privilege is for.

image:
  # A placeholder. Push the archive of `make image` to your own registry, and name it here.
  repository: registry.example.com/runprobe
  # The chart's appVersion if empty.
  tag: ""
  # sha256:... It replaces the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# The agent's config file, as in docs/configuration.md. A change restarts the agents.
config: {}
#  cluster_name: research
#  namespaces: [polyaxon]
#  collect: {dns_names: false}

otel:
  # With none, spans stay in each node's store. $(NODE_IP) is the address of the agent's node.
  endpoint: ""
  protocol: http/protobuf
  # A Secret whose key holds OTEL_EXPORTER_OTLP_HEADERS: name=value,name=value.
  headersSecret: {name: "", key: headers}
  # A Secret with ca.crt and, if `mutual`, tls.crt and tls.key.
  tlsSecret: {name: "", mutual: false}
  # Any other OTEL_* variable of docs/export.md.
  env: {}

# Further variables for the agent and balance, in the form of a container's `env`.
extraEnv: []

# The node's folder for spans. It outlives the pods, and `helm uninstall` leaves it.
storePath: /var/lib/runprobe

resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {cpu: "1", memory: 512Mi}

nodeSelector:
  kubernetes.io/os: linux
# matchExpressions that a node must also meet.
nodeExpressions: []
# The usual taints of accelerator nodes. `- operator: Exists` tolerates every taint.
tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
  - {key: amd.com/gpu, operator: Exists}
  - {key: google.com/tpu, operator: Exists}
  - {key: aws.amazon.com/neuron, operator: Exists}
  - {key: sku, operator: Equal, value: gpu}

priorityClass:
  # Use this class instead of making one.
  existing: ""
  # Above workloads, so that the agent is evicted after them. It never preempts one.
  value: 1000000

rollout:
  maxUnavailable: 10%
  minReadySeconds: 10

# Nodes with all of these labels run a second DaemonSet in place of the first.
canary:
  nodeSelector: {}
  # With neither, the canary runs `image`.
  image: {tag: "", digest: ""}
  # Merged over `config`.
  config: {}

# Nodes with all of these labels, such as {nvidia.com/gpu.present: "true"}, run an agent that has
# NVML and the host's pids in place of the first. It claims no GPU. See docs/gpus.md.
gpu:
  nodeSelector: {}
  # Of NVIDIA's container runtime. Empty where that is the nodes' default.
  runtimeClassName: nvidia
  # To see MIG slices. Adds SYS_ADMIN, without which that runtime does not show them.
  mig: false

podLabels: {}
podAnnotations: {}

# For a Prometheus that scrapes the agents. With OTLP metrics too, each series would arrive twice.
# With all of these off, /metrics is served only within the pod.
scrape:
  # For a Prometheus that finds the agents by its own configuration.
  enabled: false
  # Who may scrape, as the peers of a NetworkPolicy. With none, every pod may.
  from: []
  annotations: false
  podMonitor:
    enabled: false
    interval: 60s
    labels: {}

# Each of these widens what the agent can do.
privileges:
  # User-space stacks are named from the workload's own files, which the agent reaches through
  # /proc. Adds the host's pid namespace and SYS_PTRACE.
  userStacks: false
  # RuntimeDefault unless set. That of CRI-O up to 1.30 denies bpf(): give {type: Unconfined}, or
  # {type: Localhost, localhostProfile: FILE}.
  seccompProfile: {}
  # For nodes that enforce SELinux, whose container type may not use BPF: {type: spc_t}.
  seLinuxOptions: {}
  # For nodes whose default AppArmor profile refuses the agent. Needs Kubernetes 1.30.
  appArmorProfile: {}

# Makes the release's namespace, with its Pod Security label. For `helm template` only: `helm
# install` needs the namespace first.
createNamespace: false

# Reports as web pages, with no privilege. See docs/serve.md.
serve:
  enabled: false
  # Its config file, which must have jaeger_url or tempo_url.
  config: {}
  # A Secret whose key holds the token that visitors must give.
  tokenSecret: {name: "", key: token}
  # With no token, whoever can reach the Service can read every report.
  allowAnonymous: false
  replicas: 1
  extraEnv: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}

# The CPU controller, in a DaemonSet of its own. See docs/balance.md.
balance:
  enabled: false
  # Without this it only says what it would do. With it, the node's cgroup tree is writable.
  apply: false
  # The `balance` section of the config file.
  policy: {}
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}
