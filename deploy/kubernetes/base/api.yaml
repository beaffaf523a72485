apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/component: api}
    spec:
      terminationGracePeriodSeconds: 40
      containers:
        - name: skerry
          image: skerry:local
          args: [skerry, api, --host, 0.0.0.0, --port, "8750"]
          env:
            # These two are for commands such as `kubectl exec deploy/api -- skerry doctor`.
            - {name: SKERRY_URL, value: "http://127.0.0.1:8750"}
            - {name: SKERRY_FLOWER_URL, value: "http://flower:5555"}
            - name: SKERRY_TOKEN
              valueFrom: {secretKeyRef: {name: skerry, key: token}}
            - name: SKERRY_WEBHOOK_SECRET
              valueFrom: {secretKeyRef: {name: skerry, key: webhook-secret, optional: true}}
          ports:
            - {name: http, containerPort: 8750}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 8
          lifecycle:
            preStop:  # Requests keep coming until every node has dropped the endpoint.
              exec:
                command: [sleep, "5"]
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: {app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 8750, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: api}
