# `kubectl apply -k k8s` deploys the sidecar, and `kubectl apply -k k8s/shared` the shared gateway.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [sidecar]
