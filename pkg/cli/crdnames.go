package cli

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
)

var crdPrefix = regexp.MustCompile(`^(?:crds?|customresourcedefinitions?(?:\.apiextensions\.k8s\.io)?)/`)

// crdArguments asks for at least one CRD name or glob. It takes off what `kubectl get -o name` puts in front, and the capitals of a kind.
func crdArguments(command *cobra.Command, args []string) error {
	errs := []error{needs("a CRD, as in widgets.example.com")(command, args)}
	for i := range args {
		if !crd.IsGlob(args[i]) {
			args[i] = strings.ToLower(args[i])
		}
		name := crdPrefix.ReplaceAllString(args[i], "")
		if _, group := kube.SplitName(name); name != args[i] && !crd.IsGlob(name) && kube.IsBuiltIn(group) {
			errs = append(errs, fault.Usagef("%s is no CRD. Give its whole name, as in crd/widgets.example.com", args[i]))
		}
		args[i] = name
		errs = append(errs, spec.CheckCRDArgument(args[i]))
	}
	return cmp.Or(errs...)
}

// completeCRDs offers none if the cluster does not answer at once.
func (a *app) completeCRDs(command *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(command.Context(), 3*time.Second)
	defer cancel()
	_ = fromEnvironment(command.Flags()) // The command itself will say what is wrong.
	if config, err := a.restConfig(); err == nil {
		if client, err := kube.New(config, kube.Options{}); err == nil {
			_ = kube.Each(ctx, client.Once(), kube.Query{Resource: kube.CRDs, MetadataOnly: true}, func(item kube.Item) error {
				if name := crdPrefix.FindString(typed) + item.Name(); strings.HasPrefix(name, typed) && !slices.Contains(args, name) {
					names = append(names, name)
				}
				return nil
			})
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
