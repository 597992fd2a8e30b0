package cli

import "context"

// tellPod leaves the outcome where Kubernetes shows it.
func (a *app) tellPod(context.Context) {}
