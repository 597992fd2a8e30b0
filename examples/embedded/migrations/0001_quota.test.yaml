cases:
  - name: a quantity becomes bytes
    given:
      - {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {config: {quota: 1Ki, mode: fast}}}
    want:
      - {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {config: {mode: fast}, quota: 1024}}
  - name: what is no quantity is refused
    given:
      - {apiVersion: example.com/v1, kind: Widget, metadata: {name: a}, spec: {config: {quota: plenty}}}
    refused: Write it like 10Gi
