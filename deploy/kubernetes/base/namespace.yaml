apiVersion: v1
kind: Namespace
metadata:
  name: skerry
  labels:
    pod-security.kubernetes.io/enforce: restricted
