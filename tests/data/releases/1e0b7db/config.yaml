# Every key that this release's docs show.
node_name: node-1
cluster_name: research
cgroup_root: /sys/fs/cgroup
kubeconfig: kubeconfig
store: store
store_max_size: 10GiB
listen: "127.0.0.1:9464"
window: 30s
signals: {dns: true, tcp: true, offcpu: true, block: false, process: true}
user_stacks: false
name_foreign_neighbors: false
stay_up: true
polyaxon_url: https://polyaxon.example.com
verbose: false
events: {slow_dns: 20ms, slow_offcpu: 10ms, slow_block: 50ms, stuck: 30s}
collect: {dns_names: true, addresses: true, stacks: false}
limits: {replay_rate: 100, series: 2000, threads: 65536, cgroups: 2048}
traces: {head: 5m, digest_events: 8}
jaeger_url: http://jaeger.example.com:16686
tempo_url: http://tempo.example.com
source_token_file: token
headers: {X-Scope-OrgID: ml}
ca_file: ca.crt
cert_file: client.crt
key_file: client.key
namespaces: [vision, speech]
jaeger_ui_url: https://jaeger.example.com
serve: {listen: "127.0.0.1:9465", token_file: token}
polyaxon_token_file: token
polyaxon_ca_file: ca.crt
publish: {upload_html: false, wait: 2m}
balance:
  protected_namespaces: [serving]
  hold: 30s
  cool_down: 1m
  protect:
    - {name: inference, run_kinds: [service], min_priority: 1000, target: 2ms}
  yield:
    - name: batch
      labels: {tier: batch}
      namespaces: [vision]
      max_priority: 10
      floor: 500m
      distributed: false
      gpu: false
    - {name: local, cgroup: /sys/fs/cgroup/train, run_id: nightly}
platforms:
  argo: false
  acme:
    match: app.kubernetes.io/managed-by=acme
    ignore: acme.example/helper
    id: [acme.example/run-id, ownerReference.uid]
    name: acme.example/experiment
    project: acme.example/project
    owner: acme.example/owner
    kind: ownerReference.kind
    role: acme.example/role
    index: acme.example/rank
    replicas: acme.example/size
    class: training
labels:
  workload_class: example.com/tier
  classes: [research, production]
  node_pool: [example.com/pool]
  accelerator: []
