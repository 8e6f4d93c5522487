# All that `chatstorm run --on kubernetes` asks of the namespace it runs in.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: chatstorm
rules:
  - { apiGroups: [batch], resources: [jobs], verbs: [get, create, patch, delete] }
  - { apiGroups: [""], resources: [secrets], verbs: [create, patch] }
  - { apiGroups: [""], resources: [pods, events], verbs: [list] }
  # Only for the Redis that a run brings.
  - { apiGroups: [""], resources: [pods], verbs: [get, create, patch] }
  - { apiGroups: [""], resources: [pods/portforward], verbs: [get, create] }
