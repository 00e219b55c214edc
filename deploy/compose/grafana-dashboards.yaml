apiVersion: 1
providers:
  - name: runprobe
    type: file
    options:
      path: /etc/runprobe
