apiVersion: apps/v1
kind: Deployment
metadata:
  name: tutorstream-refit
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tutorstream, app.kubernetes.io/component: refit}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tutorstream, app.kubernetes.io/component: refit}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8700"}
    spec:
      # Service links would set variables whose names begin with TUTORSTREAM_.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: refit
          image: tutorstream
          args: [refit]
          envFrom:
            - configMapRef: {name: tutorstream}
            - secretRef: {name: tutorstream-connections}
          ports:
            - {name: http, containerPort: 8700}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp, subPath: tmp}
            - {name: scratch, mountPath: /var/cache/tutorstream, subPath: compiled}
      volumes:
        - {name: scratch, emptyDir: {}}
