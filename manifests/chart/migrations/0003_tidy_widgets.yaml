description: Widgets have a color, a class and a port for every listener
params: {port: "80"}
steps:
  - match: {apiVersion: example.com/v2, kind: Widget}
    edit:
      - rename: {from: .spec.colour, to: .spec.color}
      # The default class changes in this release. Widgets that relied on the old one keep it.
      - default: {path: '.metadata.annotations["example.com/class"]', value: standard}
      # The new operator no longer removes this finalizer, so it would block deletion for ever.
      - remove: .metadata.finalizers[]? | select(. == "example.com/old")
      - jq: (.spec.listeners[]? | select(.port == null)).port = ($params.port | tonumber)
