# The agent's settings: see /usr/share/doc/runprobe/configuration.md.
# After a change: runprobe check --config /etc/runprobe/runprobe.yaml && systemctl restart runprobe

store: /var/lib/runprobe
store_max_size: 1GiB

# Serves /healthz, /readyz and /metrics. Write ":9464" to let a Prometheus elsewhere scrape it.
listen: 127.0.0.1:9464

# Tells this group of hosts from others that share a backend.
#cluster_name: research

# On a Kubernetes node. The user runprobe must be able to read the file.
#kubeconfig: /etc/runprobe/kubeconfig
#node_name: node-1
