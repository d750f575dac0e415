# A switchd on each node that is labelled for it, and one name for them all.
#
#   switchd keygen braid.key && kubectl create secret generic braid-key --from-file=key=braid.key
#   kubectl label node NODE braid-switch=true
#   kubectl apply -f switchd.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: braid-switchd
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: braid-switchd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: braid-switchd}
    spec:
      nodeSelector: {braid-switch: "true"}
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532 # lets the image's user read the key
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: switchd
          image: braid # built from ../container/Dockerfile: put your registry here
          imagePullPolicy: IfNotPresent
          command: [switchd, --listen, ":7400", --name, $(NODE_NAME), --key-file, /etc/braid/key, --memory, 256MiB]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: braid, containerPort: 7400, protocol: UDP}
            - {name: braid-streams, containerPort: 7400, protocol: TCP}
          resources: # no CPU limit: a throttled switch stalls every rank
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: key, mountPath: /etc/braid, readOnly: true}
      volumes:
        - name: key
          secret: {secretName: braid-key, defaultMode: 0440}
---
# Headless, so that the name stands for every switch's own address. A cluster IP would send the QPs of one
# rank to different switches.
apiVersion: v1
kind: Service
metadata:
  name: braid-switchd
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: braid-switchd}
  ports:
    - {name: braid, port: 7400, protocol: UDP}
    - {name: braid-streams, port: 7400, protocol: TCP}
