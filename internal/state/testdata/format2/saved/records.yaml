---
apiVersion: v1
data:
  format: "1"
  holder: vm_pri5o6ye
  migration.1: '{"name":"all","state":"applied","phase":"post","scope":["saved"],"undo":true,"steps":[{"hash":"e96284ef4a1de338","verb":"edit","target":"Widget","done":true,"matched":1,"changed":1},{"hash":"92a4386b54d596ac","verb":"create","target":"Widget","done":true,"matched":1,"changed":1},{"hash":"75b1a24d323980a0","verb":"delete","target":"ConfigMap","done":true,"matched":1,"changed":1},{"hash":"44feb5a48e814e0d","verb":"recreate","target":"ConfigMap","done":true,"matched":1,"changed":1},{"hash":"d174afba60139e38","verb":"move","target":"Widget","done":true,"matched":1,"changed":1}],"attempts":1,"startedAt":"2026-12-30T04:22:23Z","finishedAt":"2026-12-30T04:22:29Z","tool":"devel"}'
  since: "2026-12-30T04:22:23Z"
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-30T04:22:23Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:format: {}
        f:holder: {}
        f:migration.1: {}
        f:since: {}
    manager: upgrade
    operation: Update
    time: "2026-12-30T04:22:29Z"
  name: app-ledger
  namespace: saved
  uid: ecaf1584-de8c-4f2e-b66c-708d213d1fa5
---
apiVersion: v1
data:
  format: Mg==
  record.gz: H4sIAAAAAAAA/yzOTU7DMBTE8T3HmLUTGmzc5B0EFojFwx5Ti3xYdSiIqndHlrodzV/6XVF3FsjB4KT1BAEn/zQ6JqdDpLUjDLTkF55r3lYItjn2/NWlzOzDtjxeBhh85TVC8JrjJ3cYrLqwFg2EoOqF8b5BEPTcHt+5BSEcD/44TB1HbzsXU+g00nfPH877lCZLKgxS5hwr5O2KontT9rUw9DX/EaaRINZg5Q/E3d5vD/8BAAD//11T2FrXAAAAH4sIAAAAAAAA/yzIsQ6CMBQF0N3PuHODIMTg+xAdjMML7yKNpW0sEBPjvzvodnLeKAszpHaYtEwQ8HQ89B3HThtj2/Zw0OzPfBafIgQpWMWXzjmwGtK83xo4PHw0CC7e7lzgEHVmyToQgqIb7X8QwGH19sPoGaxA4hqCQ9BoNMi1vn123wAAAP//A9RexpkAAAAfiwgAAAAAAAD/LMuxjoJAEIDh/h7jr6fhDsgxrbWt/cAOshGWDQs0xnc3JrZf8j0pu2e0EiYrE0r3a/Xff9s3dWi61gYEy/HmW4lrQjkrhEdMAeWypjHer5YRki1esg2OUuz08DWUxYIjHPFzEMbocyhoOuZZOH3rUYbNbXdeP+8AAAD//zY91LCTAAAAH4sIAAAAAAAA/6TNO07EMBSF4Z5lnNqWxjN+xLelpqVBFDf2HWKROBYmaaLsHYnHCuiOTvF/B/qnNJBRmLhPIMQr29vgR2ezi54TFLiVZ/noZa0g7AYK76VmEB7Xei9vT9ygUHmR3jgJCJ13yb8fCFDYSv4Z9yJz7qC6zbPCwllAL8e/ie/QHxOuY4iXy6Cd4aStt0aPUbwWZ0JItxTMEHG+ng9fAQAA///nrT2N/gAAAB+LCAAAAAAAAP+Ukb2O2zAQhPs8xtQUQFGyTrddECBdOsNFghRrceUjrB+CpA0cDL57wPMZLqLmOnK4u/Nx54aYxIOMwhvHNxBedseaTWsb07z2mjUU2LuDhOjWBYRrDYWzWywIP9ZldKdf7KGw8CzR8yAgRL6K/dTK1XMQKFxcaRLdvjS7Tqre1rpqx52teml3Vdce20GbgfuxgcLoZLIRtFymSeEq4QiClUlSGXU/WNBtg85y4vJyLgLyJu4siR91QxBObl32bpaYePYgGG26qjZVo/e6JWPINL9LGy98EvvzE+7Plv2dfP/uy9/vlYenfqiL5UgP85HOoFvO+TE8gHByafURCquX8MEGwnfvp3coJPex1U3C/Pe/rW8FEySulzDIk9x0r19LKOf87V8AAAD//6ktIt8+AgAAH4sIAAAAAAAA/4yQsW7jMBBE+/uMqSlDknU+abvDAdelM1wkcLGSVjYRiSRI2oEj6N8DWglcpEmzIIY7nDecEaI40FbhzOEMQlUN0v7mqpa6qCTvocBOH8QHbQ0I1wIKr9r0IPyzZtCnJ3ZQMDxJcNwJCIGv0n9qIAzevouBwkUnV54PzZ+W66yQXZNVkndZ0xZN1jQ177hpu6oQKAxaxj6AXmY4jglt03PkzWT7dG3H9FaaCkbeQPe5HBWu4lsQvHReOKZdbaIFzT8psihMbPgk/f9H/nffCre/udRv3Tw89EOR0gZKvOvpDk3zsigMpKfpErkdv5Q10INw0tG6kNo58RzXwL/OjTcoRH3/zTIvd1lRZtt8n1dUllRun7Ecl18fAQAA///lrJWJzAEAAB+LCAAAAAAAAP+kzTFOxDAQRuGeY/y1Ldl4SLLTUtPSIIpZe8xaZB1rTVIQ5e4UIC6w3dNrvh39Sxs4GFykX8Agynp+Epp08qQuwUBaedVbL0sFY/Mw+Cw1gfG81Fw+XqTBoMpVe5OoYHTZNP09MGCwlvQbueicOriu82xwlaTgt/1uIt+Wb63/EIWTEvnRpvjoLOmg9hzDZMchujCE0+i8w/F+PPwEAAD//326i4cAAQAAH4sIAAAAAAAA/6ySz47UPBDE799j1NnJl39kdnxDSNy4LYMEmkNP3JmxSGzLdrIso7w7csLuwoI0F26tVrf7V1W+IkR2kI3AhcIFEqrcNdSfqC3Kes/1HQTI6QP7oK2BhB1Uzt9odAPnnR3/n0sIfNVGQeKTVmeOEDA0cnDUMSQCzax+9iDRkU8Tk04LXbcr2l25z/iurbNG9V1Gitvszalp277f18wEgV7zoALklyscxUSZB8dd3tnB+vQ0P2xkCVYpVpDRT7yIV/PGRoZYB5/GPY92fl44CszsT5BIXQhoEy3k9XcLDD/csmARGMnQmdX7F/bbPm5C7x9dcmrbPLz0D2VC6WXSslWrIHldROrq72u9PN/2kDjraF1Ioh17itvtt84NjxCIeo2kKqo2K6usLu6LRlaVrOrPSOb9M+BIcQqpzp9o3YXCX3Ajh8hmfsX70SlakwvTyXOwk99+1vbsDR1Hge6iB+XZ/JnCr9G9s6bX5w/ksByX/34EAAD//2tnsVgaAwAAH4sIAAAAAAAA/4TPsU7DMBgE4J3HuNkudu20sVdmVhgQwx/7d2uROFGcBKSq744qVQgmxjvppO8uqAtP8FbgTPUMj6iPllJHB6WNY9NCgKb8wnPNY4HHpiHwkUuEx9NYUj490wSBQgPXiQLDo9LG8d7BI5xzf4trvo3a2DobVSdZHQ/Sdk5JMsbJlJRqgmJuGgOBlLmPFb6sfS8wUGT4t8tfS+HPHX/RMPW8C+Pw+Nv2muOJl39gNC8/Lm21M4lYmrhvpdWJZasblkHtWScXXNQW13eBjecOHsO4McT9nF/mla8P3wEAAP//n4kMVE8BAAA=
kind: Secret
metadata:
  creationTimestamp: "2026-12-30T04:22:23Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:format: {}
        f:record.gz: {}
      f:type: {}
    manager: upgrade
    operation: Update
    time: "2026-12-30T04:22:24Z"
  name: app-journal-1-0
  namespace: saved
  uid: 84d92f5a-136f-4870-8c7f-7c8b7d88f85a
type: Opaque
