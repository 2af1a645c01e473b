# A cluster for the Dask Kubernetes operator. docs/clusters.md has the commands.
# Replace both `image` values with the name under which you pushed the image of deploy/Dockerfile.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: backfold
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      containers:
        - name: scheduler
          image: YOUR_IMAGE
          # The operator's default spec calls `dask-scheduler`, which Dask no longer installs.
          args: [dask, scheduler, --no-dashboard]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
            periodSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext: &unprivileged
            runAsNonRoot: true
            allowPrivilegeEscalation: false
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: backfold
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: YOUR_IMAGE
          # The operator sets DASK_WORKER_NAME and DASK_SCHEDULER_ADDRESS.
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "4", --no-dashboard]
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 8Gi}
          securityContext: *unprivileged
---
# Whoever reaches the scheduler can run code on the workers. This admits the cluster's own pods, the
# operator, and pods labelled `backfold: driver`. It needs a network plugin that enforces policies.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: backfold
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: backfold}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: backfold}
        - podSelector:
            matchLabels: {backfold: driver}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}
