# The sidecar takes the agent's place as the pod's only container.
- {op: replace, path: /metadata/name, value: reach-proxy}
- {op: replace, path: /spec/selector/matchLabels, value: {app.kubernetes.io/name: reach-proxy}}
- {op: replace, path: /spec/template/metadata/labels, value: {app.kubernetes.io/name: reach-proxy}}
- {op: remove, path: /spec/template/spec/containers}
- {op: move, from: /spec/template/spec/initContainers, path: /spec/template/spec/containers}
- {op: remove, path: /spec/template/spec/containers/0/restartPolicy}

- {op: replace, path: /spec/replicas, value: 3}
- {op: test, path: /spec/template/spec/containers/0/args/4, value: "--listen=127.0.0.1:8080"}
- {op: replace, path: /spec/template/spec/containers/0/args/4, value: "--listen=0.0.0.0:8080"}
- {op: add, path: /spec/template/spec/containers/0/ports/-, value: {name: http, containerPort: 8080}}
- {op: replace, path: /spec/template/spec/containers/0/resources/requests, value: {cpu: 500m, memory: 192Mi}}

# Calls keep arriving until every node has dropped the pod from the Service.
- {op: add, path: /spec/template/spec/containers/0/lifecycle, value: {preStop: {sleep: {seconds: 5}}}}
- op: add
  path: /spec/template/spec/topologySpreadConstraints
  value:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector: {matchLabels: {app.kubernetes.io/name: reach-proxy}}
