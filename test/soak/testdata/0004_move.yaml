steps:
  - match: {apiVersion: old.$GROUP/v1, kind: Gadget}
    move:
      apiVersion: new.$GROUP/v1
      kind: Gadget
      edit:
        - rename: {from: .spec.before, to: .spec.after}
      children: [{apiVersion: v1, kind: Secret}]
