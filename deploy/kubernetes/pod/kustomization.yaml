# What the Deployments have in common.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
labels:
  - pairs: {app.kubernetes.io/name: skerry}
    includeSelectors: true
patches:
  - path: every.yaml
    target: {kind: Deployment}
  - path: data.yaml
    target: {kind: Deployment, name: api|beat|.*worker}
