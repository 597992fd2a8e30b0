package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/upgrade/upgrade/internal/crds/check"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/job/render"
	"github.com/upgrade/upgrade/internal/job/sidecar"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/pkg/report"
)

const manifestsName = "manifests"

var (
	// placedFlags have a place of their own in render.Options.
	placedFlags = []string{"name", "namespace", "dir", "param", "phase", "timeout"}
	// postFlags look for the new release, which a pre-upgrade hook comes before.
	postFlags = []string{"wait-for", "verify", "storage"}
	// templateFlags are the repeatable flags that may hold a {{ template }} for Helm.
	templateFlags = []string{"param", "wait-for", "object-namespace"}
)

// manifestsFlags are those that are neither passed to the Job as they are, nor fields of render.Options.
type manifestsFlags struct {
	crds                 []string
	applyCRDs, planFirst bool
}

func (a *app) manifestsCommand() *cobra.Command {
	var options render.Options
	var own manifestsFlags
	run := pflag.NewFlagSet("run", pflag.ContinueOnError)
	command := &cobra.Command{
		Use:   manifestsName,
		Short: "Print the Job that runs the migrations, with the least permissions that it needs",
		Long: `Manifests prints a ServiceAccount, RBAC, a ConfigMap of the migrations and a Job. It needs no cluster.
The flags that it shares with run are passed to the Job, and the RBAC covers just what they and the migrations do.
--strict is not passed: it fails this command if it has to guess.

With --format helm it prints one template for a chart's templates folder, which reads the migrations from the chart.
A {{ template }} in --name, --namespace, --param, --wait-for or --object-namespace is then left for Helm.`,
		Example: `  upgrade manifests --name widgets -n widgets-system --image upgrade:1.0 --crds config/crd | kubectl apply -f -
  upgrade manifests --name widgets --image upgrade:1.0 --format helm \
    --wait-for 'deployment/{{ .Release.Name }}-webhook' > chart/templates/upgrade.yaml`,
		Args: cobra.NoArgs,
		RunE: a.action(func(context.Context, []string) error { return a.manifests(options, own, run) }),
	}
	a.flags.addInCluster(run)
	a.flags.addName(run, a.options.Name)
	a.flags.addSelection(run)
	a.flags.addLock(run)
	// These are parsed only once --format has said what their braces mean.
	for _, name := range templateFlags {
		run.Lookup(name).Value.(*repeated).postponed = true
	}
	// It may hold a template too. Home.Validate checks it once that is hidden.
	run.Lookup("namespace").Value = optional(&a.flags.run.Home.Namespace, "string", func(string) error { return nil })
	set := command.Flags()
	// A script may give these to every command. They are for this machine, and never reach the Job.
	a.flags.addConnection(set)
	set.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	set.AddFlagSet(run)
	set.StringVar(&options.Image, "image", "", "the `IMAGE` that the Job runs")
	set.Var(choice(&options.Format, render.Plain, render.Helm, render.ArgoCD), "format", "who applies the manifests")
	set.Var(each(&own.crds, "PATH", parseText), "crds", "CRD manifests, which give each custom kind's plural and scope; repeatable")
	set.BoolVar(&own.applyCRDs, "apply-crds", false, "have the Jobs check and apply the CRDs of --crds; a chart's are read from its crds/")
	set.BoolVar(&own.planFirst, "plan-first", true, planFirstUsage)
	set.StringVar(&options.ImageDir, "image-dir", "", "the `FOLDER` in the image that holds the migrations, in place of a ConfigMap")
	set.StringVar(&options.ValuesKey, "values-key", "upgrade", "for Helm, the `KEY` of the chart's values that holds the Job's settings")
	set.StringVar(&options.ChartDir, "chart-dir", defaultDir, "for Helm, the chart's `FOLDER` of migrations")
	return command
}

func (a *app) manifests(o render.Options, own manifestsFlags, run *pflag.FlagSet) (err error) {
	// What goes to stdout is piped to kubectl, so it is the manifests or nothing, unless a report was asked for.
	// They are YAML, so that is what -o yaml prints.
	a.ownsStdout = a.flags.output != outputJSON
	o.Expressions = &render.Expressions{}
	defer func() {
		if err != nil {
			err = fault.Usagef("%s", o.Expressions.Show(err.Error()))
		}
	}()
	if err := a.readJobFlags(&o, run); err != nil {
		return err
	}
	opts := &a.flags.run
	if own.planFirst {
		o.Flags = append(o.Flags, "--plan-first")
	}
	if own.applyCRDs && len(own.crds) == 0 {
		return errors.New("--apply-crds needs the CRDs, for the RBAC that names them. Give them with --crds PATH")
	}
	hasOtherWork := len(opts.Verify)+len(opts.Storage) > 0 || own.applyCRDs
	if err := a.loadSet(hasOtherWork); err != nil {
		return err
	}
	if len(opts.Set) == 0 && !hasOtherWork {
		return errors.New("the Job would have nothing to do. Check --dir")
	}
	var input check.Input
	if len(own.crds) > 0 {
		if input, err = check.Read(own.crds, a.stdin, &a.findings, false); err != nil {
			return err
		}
	}
	for i := 0; i < len(input.CRDs) && own.applyCRDs; i++ {
		opts.CRDs, o.CRDs = &input, append(o.CRDs, input.CRDs[i].Found.Object)
	}
	_, badSidecar := sidecar.Find(a.flags.sidecar)
	if err := cmp.Or(badSidecar, opts.Home.Validate(), opts.Validate()); err != nil {
		return err
	}
	o.Name, o.Namespace, o.Set, o.Params, o.Timeout = opts.Home.Name, opts.Home.Namespace, opts.Set, opts.Params, a.flags.timeout
	o.InImage = o.ImageDir != "" || a.options.Migrations != nil && !run.Changed("dir")
	o.ChartDir = path.Clean(o.ChartDir)
	if run.Changed("phase") {
		o.Phase = opts.Phase
	}
	if o.Phase == spec.Pre && len(o.PostFlags) > 0 {
		return fmt.Errorf("%s looks for the new release, which a Job of --phase pre comes before. Leave it out", o.PostFlags[0])
	}
	if o.Permissions, err = a.jobPermissions(input.Definitions(), o.Expressions); err != nil {
		return err
	}
	out, err := render.Render(o, &a.findings)
	if err != nil || a.flags.strict && a.findings.Has(report.Warning) {
		return err
	}
	a.ownsStdout = true
	_, err = a.stdout.Write(out)
	return err
}

// readJobFlags parses the postponed flags, and sorts those that were given into the Job's arguments.
func (a *app) readJobFlags(o *render.Options, run *pflag.FlagSet) error {
	hide, home := func(text string) string { return text }, &a.flags.run.Home
	if o.Format == render.Helm {
		hide, home.Namespace = o.Expressions.Hide, cmp.Or(home.Namespace, "{{ .Release.Namespace }}")
	}
	home.Name, home.Namespace = hide(home.Name), hide(home.Namespace)

	var errs []error
	run.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed {
			return
		}
		values := []string{flag.Value.String()}
		many, isRepeated := flag.Value.(*repeated)
		if isRepeated {
			values = many.given
		}
		if flag.Name == acceptFlag {
			values = nil
			for _, entry := range a.flags.run.Accept {
				values = append(values, spec.InlineAccepted(entry))
			}
		}
		for _, value := range values {
			if isRepeated && many.postponed {
				value = hide(value)
				if err := many.parse(value); err != nil {
					errs = append(errs, fmt.Errorf("--%s: %w", flag.Name, err))
				}
			}
			argument := "--" + flag.Name + "=" + value
			if value == flag.NoOptDefVal && value != "" {
				argument = "--" + flag.Name
			}
			if slices.Contains(postFlags, flag.Name) {
				o.PostFlags = append(o.PostFlags, argument)
			} else if !slices.Contains(placedFlags, flag.Name) {
				o.Flags = append(o.Flags, argument)
			}
		}
	})
	return fault.Join(errs...)
}
