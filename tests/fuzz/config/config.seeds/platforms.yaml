namespaces: [ml, "web"]
headers:
  - X-Team: vision
  - "X-Scope-OrgID: ml"
platforms:
  slurm: false
  batch: {match: [tier=gold, ml]}
  own:
    match: run
    ignore: ownerReference.kind=Job
    id: [run, ownerReference.uid]
    role: tier
    class: research
labels:
  workload_class: tier
  classes: [gold]
  node_pool: example.com/rack
  accelerator: []
