# Makes, grows and deletes volumes. It needs the secret `headrace`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: csi-controller
  namespace: headrace
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headrace-csi-controller
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create, update, patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: headrace-csi-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: headrace-csi-controller
subjects:
  - kind: ServiceAccount
    name: csi-controller
    namespace: headrace
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: csi-controller
  namespace: headrace
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: csi-controller
  namespace: headrace
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: csi-controller
subjects:
  - kind: ServiceAccount
    name: csi-controller
    namespace: headrace
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: csi-controller
  namespace: headrace
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: headrace-csi-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: headrace-csi-controller
    spec:
      serviceAccountName: csi-controller
      enableServiceLinks: false
      # One user for all three, since only its owner may use the socket.
      securityContext:
        runAsNonRoot: true
        runAsUser: 7400
        runAsGroup: 7400
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: driver
          image: headrace
          args: [headrace-csi, "--endpoint=unix:///csi/csi.sock"]
          envFrom:
            - secretRef:
                name: headrace
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: socket
              mountPath: /csi
            - name: authority
              mountPath: /etc/headrace-tls
        - name: provisioner
          image: registry.k8s.io/sig-storage/csi-provisioner:v5.2.0
          args: [--csi-address=/csi/csi.sock, --leader-election, --timeout=120s]
          securityContext: *confined
          volumeMounts: &socket
            - name: socket
              mountPath: /csi
        - name: resizer
          image: registry.k8s.io/sig-storage/csi-resizer:v1.13.2
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --timeout=120s
            - --handle-volume-inuse-error=false
          securityContext: *confined
          volumeMounts: *socket
      volumes:
        - name: socket
          emptyDir: {}
        - name: authority
          secret:
            secretName: headrace-tls
            items:
              - key: ca.crt
                path: ca.crt
