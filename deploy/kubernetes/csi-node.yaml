# Mounts volumes for the pods of each host. It needs the secrets `headrace` and `headrace-tls`.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: csi-node
  namespace: headrace
spec:
  # The mounts' processes end with this pod, so it is replaced only by hand, on a drained host.
  updateStrategy:
    type: OnDelete
  selector:
    matchLabels:
      app.kubernetes.io/name: headrace-csi-node
  template:
    metadata:
      labels:
        app.kubernetes.io/name: headrace-csi-node
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      securityContext:
        runAsUser: 0
        runAsGroup: 0
      containers:
        # It has no liveness probe and no limit of memory, which would end the mounts too.
        - name: driver
          image: headrace
          args:
            - headrace-csi
            - --endpoint=unix:///csi/csi.sock
            - --node-id=$(NODE_NAME)
            - --mount-log=/proc/1/fd/2
          envFrom:
            - secretRef:
                name: headrace
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: HEADRACE_CLUSTER
              value: https://nodes.headrace.svc:7400
            - name: HEADRACE_CA_FILE
              value: /etc/headrace-tls/ca.crt
            - name: HEADRACE_CACHE_DIR
              value: /var/cache/headrace
            - name: HEADRACE_CACHE_SIZE
              value: 32GiB
          resources:
            requests:
              cpu: 500m
              memory: 2Gi
          securityContext:
            privileged: true
          volumeMounts:
            - name: socket
              mountPath: /csi
            - name: pods
              mountPath: /var/lib/kubelet/pods
              mountPropagation: Bidirectional
            - name: cache
              mountPath: /var/cache/headrace
            - name: authority
              mountPath: /etc/headrace-tls
        - name: registrar
          image: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.13.0
          args:
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=/var/lib/kubelet/plugins/headrace/csi.sock
          volumeMounts:
            - name: socket
              mountPath: /csi
            - name: registration
              mountPath: /registration
      volumes:
        - name: socket
          hostPath:
            path: /var/lib/kubelet/plugins/headrace
            type: DirectoryOrCreate
        - name: registration
          hostPath:
            path: /var/lib/kubelet/plugins_registry
            type: Directory
        - name: pods
          hostPath:
            path: /var/lib/kubelet/pods
            type: Directory
        - name: cache
          hostPath:
            path: /var/cache/headrace-csi
            type: DirectoryOrCreate
        - name: authority
          secret:
            secretName: headrace-tls
            items:
              - key: ca.crt
                path: ca.crt
