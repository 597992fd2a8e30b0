description: The quota is a number of bytes, in a field of its own
steps:
  - match: {apiVersion: example.com/v1, kind: Widget, where: .spec.quota == null}
    edit:
      - func: quotaInBytes
