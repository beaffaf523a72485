# PostgreSQL, Redis and the Secret `skerry` are yours to provide: see docs/how-to/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: skerry
resources: [namespace.yaml, volumes.yaml, api.yaml, beat.yaml, worker.yaml, flower.yaml]
components: [../pod]
configMapGenerator:
  - name: skerry
    literals:
      - SKERRY_ARTIFACTS=/artifacts
      - SKERRY_MEDIA_ROOTS=/media
      - SKERRY_LOG_FORMAT=json
