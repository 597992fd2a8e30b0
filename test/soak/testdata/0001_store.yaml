steps:
  - match: {apiVersion: $GROUP/v1, kind: Widget}
    assert: {that: .spec.size > 0}
  - storage:
      crd: $CRD
      version: v2
      renamed: {.spec.size: .spec.replicas}
      children: [{apiVersion: v1, kind: ServiceAccount}]
