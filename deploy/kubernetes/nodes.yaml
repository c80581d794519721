# The cluster's nodes, of one zone. They need the secrets `headrace` and `headrace-tls`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: headrace
  namespace: headrace
data:
  node.toml: |
    listen = "0.0.0.0:7400"
    origins = ["s3://corpus"]
    cache_dir = "/var/cache/headrace"
    cache_size = "450GiB"
    memory = "4GiB"
    decode_workers = 2
    tls_cert = "/etc/headrace-tls/tls.crt"
    tls_key = "/etc/headrace-tls/tls.key"
    ca_file = "/etc/headrace-tls/ca.crt"
---
# A client finds one node by this name, and then reaches each by its own.
apiVersion: v1
kind: Service
metadata:
  name: nodes
  namespace: headrace
spec:
  clusterIP: None
  # A node joins before its probe has passed.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: headrace-node
  ports:
    - name: api
      port: 7400
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: node
  namespace: headrace
spec:
  serviceName: nodes
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: headrace-node
  template:
    metadata:
      labels:
        app.kubernetes.io/name: headrace-node
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7400
        runAsGroup: 7400
        fsGroup: 7400
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: headrace-node
      containers:
        - name: node
          image: headrace
          args:
            - headrace
            - serve
            - --config=/etc/headrace/node.toml
            - --advertise=$(POD_NAME).nodes.headrace.svc
          envFrom:
            - secretRef:
                name: headrace
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: api
              containerPort: 7400
          # No liveness probe: a node that has lost the catalog still serves, and could not start again.
          readinessProbe:
            httpGet:
              scheme: HTTPS
              port: api
              path: /healthz
            timeoutSeconds: 5
          resources:
            requests:
              cpu: "4"
              # `memory`, 256 MiB more, and for decoding 256 MiB and 2 GiB a worker.
              memory: 9Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cache
              mountPath: /var/cache/headrace
            - name: config
              mountPath: /etc/headrace
            - name: tls
              mountPath: /etc/headrace-tls
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: config
          configMap:
            name: headrace
        - name: tls
          secret:
            secretName: headrace-tls
            defaultMode: 288 # 0440
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    # Give it the class of a fast local disk, and never Headrace's own.
    - metadata:
        name: cache
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 500Gi
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: nodes
  namespace: headrace
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: headrace-node
