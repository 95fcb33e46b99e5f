# One gateway of several replicas for many agents, with its state on Redis.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../sidecar
  - service.yaml
configMapGenerator:
  - name: reach-settings
    behavior: replace
    files: [reach.yaml]
    options: {disableNameSuffixHash: true}
patches:
  - target: {kind: Deployment, name: agent}
    path: standalone.yaml
