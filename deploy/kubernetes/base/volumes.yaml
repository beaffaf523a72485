# Pods on several nodes share both, so they need a storage class such as NFS or CephFS.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: artifacts
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: media
spec:
  accessModes: [ReadOnlyMany]
  storageClassName: ""
  volumeName: skerry-media  # Your PersistentVolume. A new one would be empty.
  resources:
    requests: {storage: 1Gi}
