package runner

import (
	"context"
	"slices"

	"github.com/upgrade/upgrade/internal/api/crd"
	"github.com/upgrade/upgrade/internal/kube"
)

// fullNames resolves the arguments of a command as kubectl would. Migrations and Jobs spell theirs out.
func (r *Runner) fullNames(ctx context.Context, patterns []string, among func(kube.Resource) bool) (names []string, err error) {
	names = slices.Clone(patterns)
	for i := 0; i < len(names) && err == nil; i++ {
		if !crd.IsGlob(names[i]) {
			names[i], err = r.Client.FullName(ctx, names[i], among)
		}
	}
	return names, err
}

func isCustom(r kube.Resource) bool { return !r.IsBuiltIn() }
