# After this, a later release can remove v1 from the CRD.
description: Every Widget is stored as v2
steps:
  - storage:
      crd: widgets.example.com
      version: v2
      # Whoever owned spec.size now owns spec.replicas, so server-side apply goes on pruning and conflicting.
      renamed: {.spec.size: .spec.replicas}
