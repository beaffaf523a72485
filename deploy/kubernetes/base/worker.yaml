apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/component: worker}
    spec:
      # On SIGTERM a worker finishes its chunks. One takes about a second, but an item may take 600.
      terminationGracePeriodSeconds: 660
      containers:
        - name: skerry
          image: skerry:local
          args: [skerry, worker, --device, cpu]
          env:
            - {name: SKERRY_HEARTBEAT_FILE, value: /tmp/heartbeat}
          resources:  # The CPU limit sets the number of processes.
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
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
