# A patch: the database, the artifacts and the media, for every pod but Flower's.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: skerry
          env:
            - name: SKERRY_DATABASE_URL
              valueFrom: {secretKeyRef: {name: skerry, key: database-url}}
          volumeMounts:
            - {name: artifacts, mountPath: /artifacts}
            - {name: media, mountPath: /media, readOnly: true}
      volumes:
        - name: artifacts
          persistentVolumeClaim: {claimName: artifacts}
        - name: media
          persistentVolumeClaim: {claimName: media, readOnly: true}
