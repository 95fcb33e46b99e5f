apiVersion: v1
kind: Service
metadata:
  name: reach-proxy
spec:
  selector: {app.kubernetes.io/name: reach-proxy}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: reach-proxy
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: reach-proxy}
