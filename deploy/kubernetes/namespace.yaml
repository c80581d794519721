apiVersion: v1
kind: Namespace
metadata:
  name: headrace
  labels:
    # Only the pods that mount need it.
    pod-security.kubernetes.io/enforce: privileged
