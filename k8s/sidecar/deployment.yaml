apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agent}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8081"
    spec:
      # The agent stops first; what is left of this period must cover the gateway's shutdown_grace_ms.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}

      initContainers:
        - name: reach-proxy
          image: reach-proxy
          restartPolicy: Always
          args:
            - serve
            - --config=/etc/reach
            - --state-dir=/var/lib/reach
            - --admin-listen=0.0.0.0:8081
            - --listen=127.0.0.1:8080
          envFrom:
            - secretRef: {name: reach-secrets}
          ports:
            - {name: admin, containerPort: 8081}
          # The agent's container starts only when this has passed.
          startupProbe:
            httpGet: {path: /ready, port: admin}
            periodSeconds: 1
            timeoutSeconds: 2
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /ready, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /health, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # Measured: see Resources in docs/deployment.md.
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 2Gi}
          securityContext:
            runAsUser: 10001
            runAsGroup: 10001
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          # No subPath: a file mounted that way never changes.
          volumeMounts:
            - {name: settings, mountPath: /etc/reach, readOnly: true}
            - {name: routes, mountPath: /etc/reach/routes, readOnly: true}
            - {name: adapters, mountPath: /etc/reach/adapters, readOnly: true}
            - {name: secrets, mountPath: /etc/reach/secrets, readOnly: true}
            - {name: state, mountPath: /var/lib/reach}
            - {name: tmp, mountPath: /tmp}

      containers:
        # Put your agent here, and point its tools' base URL at the sidecar.
        - name: agent
          image: your-agent:1.0
          env:
            - {name: TOOLS_BASE_URL, value: "http://127.0.0.1:8080"}
          securityContext:
            runAsUser: 10002
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}

      volumes:
        - {name: settings, configMap: {name: reach-settings}}
        - {name: routes, configMap: {name: reach-routes}}
        - {name: adapters, configMap: {name: reach-adapters}}
        - {name: secrets, secret: {secretName: reach-secrets, defaultMode: 288}} # 0440
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
