package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/upgrade/upgrade/internal/crd"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/ledger"
	"github.com/upgrade/upgrade/internal/manifest"
	"github.com/upgrade/upgrade/internal/migration"
	"github.com/upgrade/upgrade/internal/rights"
	"github.com/upgrade/upgrade/internal/runner"
	"github.com/upgrade/upgrade/internal/step"
)

type rightsFunc = func(migration.Set, map[string]string, migration.Phase) ([]rights.Right, error)

// jobRights returns the function that says what a Job needs, by the same list that its preflight will check.
func (a *app) jobRights(definitions []*crd.Definition, expressions *manifest.Expressions) (rightsFunc, error) {
	guessed := func(what, guess string) {
		// A kind that depends on a template is only being tried out.
		if !expressions.In(what) {
			a.findings.Warn("guessed-resource", "", "", fmt.Sprintf("%s is guessed to be %s. Check its spelling, and give its CRD with --crds PATH to be sure", what, guess))
		}
	}
	opts := a.flags.run
	opts.ExtraRights, opts.WaitFor = eventRights(opts.Home), slices.Clone(opts.WaitFor)
	for i := range opts.WaitFor {
		target := opts.WaitFor[i].Among(definitions)
		if opts.WaitFor[i] = target; target.Ungrouped() {
			return nil, fmt.Errorf("--wait-for %s: RBAC needs the kind's group. Write KIND.GROUP/NAME", target)
		} else if target.Guessed() {
			guessed("the kind of --wait-for "+expressions.Show(target.String()), "namespaced, with a regular plural")
		}
	}
	return func(set migration.Set, params map[string]string, phase migration.Phase) ([]rights.Right, error) {
		opts := opts
		if phase == migration.Pre {
			opts.WaitFor, opts.Verify, opts.Storage = nil, nil, nil
		}
		var bound migration.Set
		var errs []error
		for _, m := range set {
			if phase == migration.Pre && m.Phase != phase || opts.To > 0 && m.Version > opts.To {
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
		needed := runner.Rights(bound, opts, guesser)
		runner.WarnOfEscalations(&a.findings, runner.Escalations(bound, opts, guesser))
		return needed, errors.Join(errs...)
	}, nil
}

// inAnyScope widens each match to the whole scope where only Helm will know whether its namespace is in that.
func inAnyScope(m *migration.Migration, scope []string, expressions *manifest.Expressions) *migration.Migration {
	m.Steps = slices.Clone(m.Steps)
	for i := range m.Steps {
		namespace := &m.Steps[i].Match.Namespace
		if len(scope) > 0 && !slices.Contains(scope, *namespace) && (expressions.In(*namespace) || slices.ContainsFunc(scope, expressions.In)) {
			*namespace = ""
		}
	}
	return m
}

// eventRights returns what tellPod needs for a run that keeps its state at home.
func eventRights(home ledger.Home) []rights.Right {
	if home.Name == "" {
		return nil
	}
	return rights.Optional(rights.On(kube.Events.GroupResource(), home.Namespace, "", "create"))
}
