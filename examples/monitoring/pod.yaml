# A pod that is ready only while the RDMA port that it was given works.
apiVersion: v1
kind: Pod
metadata:
  name: worker
spec:
  containers:
    - name: worker
      image: your-image-with-portcap
      securityContext:
        capabilities:
          add: [IPC_LOCK]
      resources:
        limits:
          rdma/hca: 1 # Your device plugin's name for it.
      readinessProbe:
        exec:
          command: [portcap, doctor, --expect, compute=1]
        periodSeconds: 30
        timeoutSeconds: 20
