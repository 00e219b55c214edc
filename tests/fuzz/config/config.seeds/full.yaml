cluster_name: research
store: spans
store_max_size: 1.5GiB
listen: "[::1]:9464"
window: 1m30s
polyaxon_url: https://polyaxon.example
user_stacks: yes
signals: {dns: false}
events:
  slow_dns: 20ms
limits:
  series: "500"
