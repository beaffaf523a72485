# Two beats may run, so a rolling update is safe.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: beat
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/component: beat}
  template:
    metadata:
      labels: {app.kubernetes.io/component: beat}
    spec:
      terminationGracePeriodSeconds: 30
      containers:
        - name: skerry
          image: skerry:local
          args: [skerry, beat]
          env:
            - {name: SKERRY_HEARTBEAT_FILE, value: /tmp/heartbeat}
            - name: SKERRY_WEBHOOK_SECRET
              valueFrom: {secretKeyRef: {name: skerry, key: webhook-secret, optional: true}}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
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
