apiVersion: v1
data:
  format: "1"
  holder: vm_4yoiwabn
  migration.1: '{"name":"old","state":"applied","by":"baseline","phase":"post","steps":[{"hash":"cf9fb40367199491","verb":"edit","target":"Widget","done":true}],"tool":"devel"}'
  migration.2: '{"name":"color","state":"applied","phase":"post","scope":["shop"],"undo":true,"steps":[{"hash":"8049a3d45f8fe6a7","verb":"edit","target":"Widget","done":true,"matched":2,"changed":2}],"attempts":1,"startedAt":"2026-12-25T11:14:09Z","finishedAt":"2026-12-25T11:14:10Z","tool":"devel"}'
  migration.3: '{"name":"note","state":"undone","phase":"pre","scope":["shop"],"undo":true,"steps":[{"hash":"6874bf6540fe3048","verb":"edit","target":"Widget","matched":2,"changed":2}],"attempts":1,"startedAt":"2026-12-25T11:14:10Z","finishedAt":"2026-12-25T11:14:17Z","tool":"devel"}'
  migration.4: '{"name":"size","state":"failed","phase":"post","params":{"size":"cc11310c456c3690"},"scope":["shop"],"steps":[{"hash":"6b1fbc56ae2cce73","verb":"assert","target":"Widget","done":true,"matched":2},{"hash":"4738b61eb3a7c628","verb":"recreate","target":"Widget","matched":1}],"attempts":1,"startedAt":"2026-12-25T11:14:20Z","tool":"devel","error":"migrations/0004_size.yaml:5:
    recreate Widget: Widget shop/cart: gave up after 4s: the garbage collector has
    not released its children. Check that kube-controller-manager runs.\nThe object
    is saved in Secret shop/app-intent-0, and the next run goes on from there"}'
  since: "2026-12-25T11:14:09Z"
kind: ConfigMap
metadata:
  name: app-ledger
  namespace: shop
