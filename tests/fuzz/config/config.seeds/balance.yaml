balance:
  protected_namespaces: [serving]
  hold: 45s
  cool_down: 2m
  protect:
    - {name: web, labels: {tier: web}, min_priority: 1000, run_kinds: [service], target: 2ms}
  yield:
    - {name: batch, namespaces: [research], max_priority: -1, floor: 250m, gpu: true}
    - {name: nightly, cgroup: /sys/fs/cgroup/nightly/, run_id: nightly-7, floor: 0.5}
