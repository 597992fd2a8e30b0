---
apiVersion: v1
data:
  format: "1"
  holder: vm_kb2kpxfw
  migration.1: '{"name":"all","state":"applied","phase":"post","scope":["journal"],"undo":true,"steps":[{"hash":"e96284ef4a1de338","verb":"edit","target":"Widget","done":true,"matched":1,"changed":1},{"hash":"92a4386b54d596ac","verb":"create","target":"Widget","done":true,"matched":1,"changed":1},{"hash":"75b1a24d323980a0","verb":"delete","target":"ConfigMap","done":true,"matched":1,"changed":1},{"hash":"44feb5a48e814e0d","verb":"recreate","target":"ConfigMap","done":true,"matched":1,"changed":1},{"hash":"d174afba60139e38","verb":"move","target":"Widget","done":true,"matched":1,"changed":1}],"attempts":1,"startedAt":"2026-12-30T04:22:17Z","finishedAt":"2026-12-30T04:22:23Z","tool":"devel"}'
  since: "2026-12-30T04:22:17Z"
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-30T04:22:17Z"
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
    time: "2026-12-30T04:22:23Z"
  name: app-ledger
  namespace: journal
  uid: fe365160-7c3f-401c-800b-5a4ac8cd2d57
---
apiVersion: v1
data:
  format: Mg==
  record.gz: H4sIAAAAAAAA/yzOwU6EMBjE8buPMeeCdNs12AfRg/Hw0W9wq1Aayqpxw7sbkr1O5p/8bqgbC0JncJF6QQCfn0695+jFKp3rYSAlvXCtackIWCZt+StzmdjGZX78tjD4SlkR8Jr0gxsMssysRSIR8Llc1yzTfUVAlPX4XNORnCy7qJ5NpI6N7zQ2Q+9cMzhrz2c32sErDMbESSvC2w1FtsPZ1sLY1vRHmAOF4AwyfxD8/r4//AcAAP//ayGjWNkAAAAfiwgAAAAAAAD/LMgxroJAEAbg/h3jrzc8EGJwDqKFsZgwg6wOsxsWjInx7hbaffleKKtmUB0wcZlA0MN+13c6dtyItm2PAM7xqEuJyUFIJpU+ec6m1ZDm/0eDgHt0AeEU5aorApxnLZkHBeGWtsXZfgsCArYoX4xRTQrIN7MAYxcV0Lm+vP8+AQAA//8J+3GxmwAAAB+LCAAAAAAAAP8sy7FugzAQgOG9j/HPXmgBlVs7d81+4CM4McaygSXKu0eRsn7S96DulpHGsWhdEIZvbX9++7FrfTf0OuHQHC5WatgSwtnguIfkEf62NIfrv2YcSVerWSdDuG1HSRo/irCqNxxHeC8cc7DoK5KOGB2nlRFhKqa78fx6BQAA//8Xa+OqlQAAAB+LCAAAAAAAAP+szT1OxDAQxfGeY7zalvCu42ympaalQRQTz4QYHMeKCU2UuyPxcQO6p1f8fwfah1aQM5i5zSAMF/bXWxg7L90QOMKAa3rSraW1gPDpYPCeioDwsJYpvT5yhUHhRVvlqCC8rftWOP++IMBgT/IzpqRZGqjsORssLAp6Pv4B+U79Qf4++uCvaoO43vpRnOWpVxtvzLHzFye9w/ly3n0FAAD//+TVw+YCAQAAH4sIAAAAAAAA/5SRMY/bMAyF9/6MN8uApSR2w60o0K1bkKFFB9qic2psWZDkAw6B/nvhywUZ6uU24Ynk+8h3Q8oSQEbhhdMLCO2h02z2dmd2x68111Dg4M4Sk5s9CK8aClfnLQjfZz+4y08OUPA8SQrcCwh/5yV6Hj9UEFLgKFBY3Nomne2ODR+r/aHrq/2utxW3uqmMdE1rm9qyHqAwOBltAvllHBVeJXYgWBklr6PuDwu6bfBZzrz+XFcBZRN4ksyPuj4KZzf7k5skZZ4CCKY2TaVNtatP9Z6MId3+WtvY80Xsjw+431v2d/LTW1h3v1een/pZr5YDPcwHuoJupZTH8AjCxeU5JCjMQeI7GwjfQhjfoJDd+1U3Ccuf/66+HU2UNC+xlye70YfPZVRK+fIvAAD//6xwTjpCAgAAH4sIAAAAAAAA/4yQMe/TMBDFdz7Gm52/4iRtym0IiY2t6gDqcEnOrSGxLcctKlG+O3ID6sDyX07W0z2/37sFc5IAqhWuPF9BaBoj3Y6bgxx0I+UABQ72JHG23oFw11D4ad0AwmfvjL185QAFx5PMgXsB4Ye/RcfjXxUEE/1vcVC42ezr97qX3cehMNy0RbNvdcGtcNHVVVmzZmHDUDBWxmEGfV8QOGW4t4ETv01+ECj4Mf+Vp4KTX6DnXM8Kd4kdCFH6KJzyrnXJg5b3VFkVJnZ8keHLK/9/3wZ3fITcb9s8vfSTzmmGMu/2ekLTsq4Khuw03RJ34z9lC4wgXGzyYc7tgkROW+CnEMYHFJJ9XrMqq32hq6Iuj2VDVUW6/Yb1vH74EwAA//+GQiEdzgEAAB+LCAAAAAAAAP+szTFOAzEQRuGeY/y1LcVZJ2SnpaalQRRjz5gYHNtasxSs9u4UIE5A9/Sab8P40A6aDK48riB4nzSc2F/04rweBAbc85MuI7cKwqeDwXuuAsJDqym/PnKHQeWbjs5RQXhr61K5/F4QYLBm+YmUtcgA1bUUgxuLgp63f0DS0r60/lETR1EJYqf7eLY+nY92Ph2ddXMMgedDCMzYX/a77wAAAP//Wn9pjgQBAAAfiwgAAAAAAAD/rJLNjtQwEITvPEadnRAn2R98Q0jcuC2DBJqDY3dmDIlt2c4sS5R3R072Bwakueyt1ep2f1XlGTGRh2gZjjIeIaD5TSv7Tl5XvHlHzS0YpDc7CtE4CwE36JJ+ytEPVCo3vj1xMPwwVkPgi9EHSmCwcqTopSIIfHdTsHJ47EJAyZBnJpNXak6V0i0VinRftJVWRXfbNEXXcH511fS8azUYekODjhDfZniZMmcZPalSucGF/DTdb2wZV2vSEClMtLCzeesSga2DT+OBRnd6XtgznCh0EMhdMBibHMT8twmW7i+ZsDCM0soD6Y8v7Jed3ITePfjs1La5e+nveEbpRdayVasgMS8sd82vtV6ebwcIHExyPmbRnoJM2+333g8PYEhmjaSu6uuC10VT3VWtqGvBb74im/dqwEmmKea6fKL1Rxn/g5soJrKnM97PXss1uTh1gaKbwvq3Hp+9oGPPoI5m0IHsvyn8Gd0HZ3tz+CQ9lv3y5ncAAAD//6+cAqccAwAAH4sIAAAAAAAA/4TPvU7DMBTF8Z3HOLNd4tqJG6/MrDAghpvcm8bgOFG+QKr67gipQjCxHulIv/8FyyoTglPoaekRwMY76hqqCmNrsSco0BSfZF7imBGwGyi8x8wIeBhzF8+PNEEh0yDLRK0g4G3c5kzptiKg7WNiKGzx+8ZH01BpnC7Edtqd2OharNeeSl+wM6UhC4UuSuIFIW8pKQzEgvBy+avJ8nGQTxqmJId2HO5/654jn2X9l0bz+iM7ciFV6axmw6xdxVbXzrXa2NqzZ2s7X+P6qrDL3CBgGHeBuuWFdd7kevcVAAD//9lATFlTAQAA
kind: Secret
metadata:
  creationTimestamp: "2026-12-30T04:22:18Z"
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
    time: "2026-12-30T04:22:18Z"
  name: app-journal-1-0
  namespace: journal
  uid: 5bf4b972-9919-48bb-bd55-8c94e139d3de
type: Opaque
