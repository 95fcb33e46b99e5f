apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - ../../routes
  - ../../adapters
configMapGenerator:
  # With no hash in its name, a change is reloaded in place and the agent is not restarted.
  - name: reach-settings
    files: [reach.yaml]
    options: {disableNameSuffixHash: true}
images:
  - {name: reach-proxy, newName: reach-proxy, newTag: 0.1.0}
