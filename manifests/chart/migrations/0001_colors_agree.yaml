# Runs before the new release is applied, while stopping the upgrade still costs nothing.
description: No Widget has two different colors
phase: pre
steps:
  - match: {apiVersion: [example.com/v2, example.com/v1], kind: Widget}
    assert:
      that: (.spec.colour // "") == "" or (.spec.color // "") == "" or .spec.colour == .spec.color
      message: spec.colour and spec.color differ. This release merges them, so remove one.
