apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-worker
spec:
  replicas: 1
  strategy:  # The new pod may need the GPU that the old one holds.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/component: gpu-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: gpu-worker}
    spec:
      terminationGracePeriodSeconds: 660
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: skerry
          image: skerry-gpu:local
          args: [skerry, worker, --device, "cuda:0"]
          env:
            - {name: SKERRY_HEARTBEAT_FILE, value: /tmp/heartbeat}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {cpu: "4", memory: 8Gi, nvidia.com/gpu: "1"}
          startupProbe:
            exec:
              command: [sh, -c, 'find "$SKERRY_HEARTBEAT_FILE" -mmin -1 | grep -q .']
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            exec:
              command: [sh, -c, 'find "$SKERRY_HEARTBEAT_FILE" -mmin -1 | grep -q .']
            periodSeconds: 20
            timeoutSeconds: 5
