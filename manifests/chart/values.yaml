webhook:
  # examples/widget/webhook
  image: localhost/widget-webhook:dev
  # Mistakes for it to make, such as drop-labels.
  faults: []

# templates/upgrade.yaml lists what can be set here.
upgrade: {}
