# The new release stores v2, where spec.size is called spec.replicas. A webhook converts.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
spec:
  group: example.com
  scope: Namespaced
  names:
    kind: Widget
    listKind: WidgetList
    plural: widgets
    singular: widget
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1]
      # Whatever issues the webhook's certificate adds caBundle here.
      clientConfig:
        service:
          namespace: widgets
          name: widget-webhook
          path: /convert
          port: 443
  versions:
    - name: v1
      served: true
      storage: false
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                size:
                  description: How many copies to run.
                  type: integer
                  format: int32
                note:
                  type: string
                colour:
                  description: Deprecated. Use color.
                  type: string
                color:
                  type: string
                paused:
                  type: boolean
                quota:
                  description: Bytes of storage.
                  type: integer
                  format: int64
                listeners:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        type: string
                      port:
                        type: integer
                        format: int32
                config:
                  description: Free-form settings.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                phase:
                  type: string
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      message:
                        type: string
    - name: v2
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                replicas:
                  description: How many copies to run.
                  type: integer
                  format: int32
                note:
                  type: string
                colour:
                  description: Deprecated. Use color.
                  type: string
                color:
                  type: string
                paused:
                  type: boolean
                quota:
                  description: Bytes of storage.
                  type: integer
                  format: int64
                listeners:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name:
                        type: string
                      port:
                        type: integer
                        format: int32
                config:
                  description: Free-form settings.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                phase:
                  type: string
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      message:
                        type: string
