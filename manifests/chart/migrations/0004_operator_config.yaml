# The operator's settings are YAML inside a ConfigMap, which users edit and a new install may not have.
description: The setting workers moves under controller
params: {namespace: widgets}
steps:
  - match:
      apiVersion: v1
      kind: ConfigMap
      namespace: ${namespace}
      name: widget-operator
      optional: true
      where: (.data["config.yaml"] // "{}" | fromyaml | .workers) != null
    edit:
      - jq: .data["config.yaml"] |= (fromyaml | .controller.workers = .workers | del(.workers) | toyaml)
