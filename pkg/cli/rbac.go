package cli

import (
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/api/rbac"
	"github.com/upgrade/upgrade/internal/crds/apply"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/job/render"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/step"
	"github.com/upgrade/upgrade/internal/runner"
	"github.com/upgrade/upgrade/internal/state"
)

type permissionsFunc = func(spec.Set, map[string]string, spec.Phase) ([]rbac.Permission, error)

// jobPermissions returns the function that says what a Job needs, by the same list that its preflight will check.
func (a *app) jobPermissions(definitions []*crd.Definition, expressions *render.Expressions) (permissionsFunc, error) {
	guessed := func(what, guess string) {
		// A kind that depends on a template is only being tried out.
		if !expressions.In(what) {
			a.findings.Warn("guessed-resource", "", "", fmt.Sprintf("%s is guessed to be %s. Check its spelling, and give its CRD with --crds PATH to be sure", what, guess))
		}
	}
	opts := a.flags.run
	opts.ExtraPermissions, opts.WaitFor = eventPermissions(opts.Home), slices.Clone(opts.WaitFor)
	for i := range opts.WaitFor {
		target := opts.WaitFor[i].Among(definitions)
		if opts.WaitFor[i] = target; target.Ungrouped() {
			return nil, fmt.Errorf("--wait-for %s: RBAC needs the kind's group. Write KIND.GROUP/NAME", target)
		} else if target.Guessed() {
			guessed("the kind of --wait-for "+expressions.Show(target.String()), "namespaced, with a regular plural")
		}
	}
	return func(set spec.Set, params map[string]string, phase spec.Phase) ([]rbac.Permission, error) {
		opts := opts
		if phase == spec.Pre {
			opts.WaitFor, opts.Verify, opts.Storage = nil, nil, nil
		}
		var bound spec.Set
		var errs []error
		for _, m := range set {
			if phase == spec.Pre && m.Phase != phase || opts.To > 0 && m.Version > opts.To {
				continue
			}
			m, err := m.Bind(params)
			if err == nil && m.Version > opts.Baseline {
				err = step.CheckScope(m, opts.ObjectNamespaces)
			}
			if errs = append(errs, err); err == nil {
				bound = append(bound, inAnyScope(m, opts.ObjectNamespaces, expressions))
			}
		}
		guesser := runner.Guesser{
			CRDs: definitions,
			Guessed: func(r kube.Resource) {
				guessed(r.GroupKind().String(), "the namespaced resource "+r.Plural+", with a status subresource")
			},
			Unknown: func(glob string) {
				errs = append(errs, fmt.Errorf("RBAC has no globs, so the CRDs that %q stands for must be known. Give them with --crds PATH", glob))
			},
		}
		needed := runner.Permissions(bound, opts, guesser)
		if opts.CRDs != nil {
			for _, def := range definitions {
				needed = append(needed, apply.Permissions(def)...)
			}
		}
		runner.WarnOfEscalations(&a.findings, runner.Escalations(bound, opts, guesser))
		return needed, fault.Join(errs...)
	}, nil
}

// inAnyScope widens each match to the whole scope where only Helm will know whether its namespace is in that.
func inAnyScope(m *spec.Migration, scope []string, expressions *render.Expressions) *spec.Migration {
	m.Steps = slices.Clone(m.Steps)
	for i := range m.Steps {
		namespace := &m.Steps[i].Match.Namespace
		if len(scope) > 0 && !slices.Contains(scope, *namespace) && (expressions.In(*namespace) || slices.ContainsFunc(scope, expressions.In)) {
			*namespace = ""
		}
	}
	return m
}

// eventPermissions returns what tellPod needs for a run that keeps its state at home.
func eventPermissions(home state.Home) []rbac.Permission {
	if home.Name == "" {
		return nil
	}
	return rbac.Optional(rbac.On(kube.Events.GroupResource(), home.Namespace, "", "create"))
}
