# One address, which balances by connection: all calls of a client go to one pod.
apiVersion: v1
kind: Service
metadata:
  name: spectrad
spec:
  selector:
    app.kubernetes.io/name: spectrad
  ports:
    - { name: grpc, port: 50051, targetPort: grpc }
---
# The addresses of all ready pods, for clients and proxies that balance by call.
apiVersion: v1
kind: Service
metadata:
  name: spectrad-headless
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: spectrad
  ports:
    - { name: grpc, port: 50051, targetPort: grpc }
