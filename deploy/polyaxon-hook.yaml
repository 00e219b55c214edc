# A Polyaxon component that attaches runprobe's diagnosis to a run. Set the image and the trace
# backend, register it as docs/polyaxon.md shows, and name it in an operation:
#
#   hooks:
#     - trigger: done
#       hubRef: runprobe-publish
version: 1.1
kind: component
name: runprobe-publish
description: Attach runprobe's diagnosis to the run that has just ended
plugins:
  auth: false
  collectArtifacts: false
  collectResources: false
termination:
  timeout: 900
run:
  kind: job
  container:
    image: registry.example.com/runprobe:0.1.0
    command: [runprobe]
    args:
      - publish
      # A hook gets the ended run's id as `uuid`. `globals.uuid` is the hook's own.
      - "{{ globals.owner_name }}.{{ globals.project_name }}.runs.{{ uuid }}"
      - --polyaxon=$(POLYAXON_HOST)
      - --jaeger=http://jaeger.observability:16686
      - --upload-html
    env:
      - name: RUNPROBE_POLYAXON_TOKEN
        valueFrom:
          secretKeyRef:
            name: runprobe-publish
            key: token
            optional: true
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {memory: 512Mi}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      readOnlyRootFilesystem: true
      runAsNonRoot: true
      runAsUser: 65532
