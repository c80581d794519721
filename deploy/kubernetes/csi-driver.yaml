apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: headrace
spec:
  attachRequired: false
  # With inline volumes, whoever may make a pod could mount any volume.
  volumeLifecycleModes: [Persistent]
  # Or one pod's fsGroup would change every file of a volume that others share.
  fsGroupPolicy: None
  # The kubelet then calls again and again, and a mount that has died is replaced.
  requiresRepublish: true
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: headrace
provisioner: headrace
allowVolumeExpansion: true
reclaimPolicy: Delete
parameters:
  pools: hot=s3://volumes/kubernetes
  trash: 1d
