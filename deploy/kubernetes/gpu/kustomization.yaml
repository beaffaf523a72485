# The base, and a worker for an NVIDIA GPU.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: skerry
resources: [../base, worker.yaml]
components: [../pod]
