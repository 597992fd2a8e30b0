package job

import (
	"path/filepath"
	"testing"

	"github.com/upgrade/upgrade/internal/testenv"
	"github.com/upgrade/upgrade/internal/testenv/kit"
)

func TestTheServerAcceptsEveryFormatUnderRestrictedPodSecurity(t *testing.T) {
	t.Parallel()
	env := kit.Env(t)
	env.CreateYAML("{apiVersion: v1, kind: Namespace, metadata: {name: widgets, labels: {pod-security.kubernetes.io/warn: restricted}}}")
	dir := filepath.Join(kit.SampleDir(t), "../manifests")
	chart := env.Run(testenv.Command{Path: env.Tool("helm"), Args: []string{"template", "-n", "widgets", dir + "/chart", "-s", "templates/upgrade.yaml"}}).Want(t, 0)
	for _, source := range []string{"--kustomize=" + dir + "/kustomize", "--filename=" + dir + "/argocd", "--filename=-"} {
		env.Run(testenv.Command{Path: env.Tool("kubectl"), Stdin: chart.Stdout,
			Args: []string{"create", source, "--dry-run=server", "--validate=strict", "--warnings-as-errors"}}).Want(t, 0, "job.batch/widgets-upgrade")
	}
}
