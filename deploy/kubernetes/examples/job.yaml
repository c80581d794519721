# A job with a new volume of its own, and a directory of an existing one to read.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: scratch
spec:
  storageClassName: headrace
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 1Ti
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: corpus-web
spec:
  # Kubernetes wants one, and the driver ignores it.
  capacity:
    storage: 1Gi
  accessModes: [ReadOnlyMany]
  persistentVolumeReclaimPolicy: Retain
  # Or any claim in any namespace could take it.
  claimRef:
    namespace: default
    name: corpus-web
  mountOptions: [ro, metadata-ttl=60s]
  csi:
    driver: headrace
    volumeHandle: corpus/web
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: corpus-web
spec:
  storageClassName: ""
  volumeName: corpus-web
  accessModes: [ReadOnlyMany]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: copy-web
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: copy
          image: debian:12-slim
          # While a mount that has died is being replaced, its folder is empty.
          command: [sh, -c, 'test -n "$(ls -A /corpus)" && cp -r /corpus/. /scratch/web']
          volumeMounts:
            - name: corpus
              mountPath: /corpus
            - name: scratch
              mountPath: /scratch
      volumes:
        - name: corpus
          persistentVolumeClaim:
            claimName: corpus-web
        - name: scratch
          persistentVolumeClaim:
            claimName: scratch
