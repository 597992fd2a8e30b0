package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // Some kubeconfigs log in with it.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/job/render"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/runner"
	"github.com/upgrade/upgrade/internal/version"
)

func (a *app) kubeconfig() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = a.flags.kubeconfig, nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &a.flags.overrides)
}

// whoAndWhere returns the kubeconfig's names for the context and the user. In a pod there are none.
func (a *app) whoAndWhere(config *rest.Config) (kubeContext, user string) {
	raw, _ := a.kubeconfig().RawConfig() // It has been read before.
	kubeContext = cmp.Or(a.flags.overrides.CurrentContext, raw.CurrentContext)
	if named := raw.Contexts[kubeContext]; named != nil && a.flags.overrides.AuthInfo.Token == "" {
		user = named.AuthInfo
	}
	return kubeContext, cmp.Or(config.Impersonate.UserName, a.flags.overrides.Context.AuthInfo, user)
}

// restConfig finds the cluster as kubectl does.
func (a *app) restConfig() (*rest.Config, error) {
	var err error
	if a.flags.client.RequestTimeout, err = clientcmd.ParseTimeout(a.flags.overrides.Timeout); err != nil {
		return nil, fault.Usagef("--request-timeout: %w", err)
	}
	if a.flags.client.RequestTimeout < 0 {
		return nil, fault.Usagef("--request-timeout must not be negative")
	}
	config, err := a.kubeconfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fault.Usagef("no cluster is configured. Give --kubeconfig, set KUBECONFIG, or run in a pod that has a service account token")
	}
	if err != nil {
		return nil, fault.Usagef("reading the kubeconfig: %w", err)
	}
	// A pod's own account comes without these.
	if as := a.flags.overrides.AuthInfo; as.Impersonate != "" {
		config.Impersonate = rest.ImpersonationConfig{UserName: as.Impersonate, UID: as.ImpersonateUID, Groups: as.ImpersonateGroups}
	}
	config.UserAgent = "upgrade/" + version.String()
	// Within a cluster, compressing a page costs the API server more than sending it.
	config.DisableCompression = config.DisableCompression || kube.PodNamespace(config) != ""
	return config, nil
}

// connect makes the runner from the flags, and waits for the sidecar: all traffic to the API server passes through it.
func (a *app) connect(ctx context.Context) (*runner.Runner, error) {
	config, err := a.restConfig()
	if err != nil {
		return nil, err
	}
	a.flags.client.Log = a.log
	client, err := kube.New(config, a.flags.client)
	if err != nil {
		return nil, err
	}
	opts := a.flags.run
	opts.InPod, opts.Job = kube.PodNamespace(config) != "", os.Getenv(render.EnvJobName)
	opts.Home.Namespace = cmp.Or(opts.Home.Namespace, kube.PodNamespace(config))
	opts.Dir, opts.Strict, opts.Progress = a.flags.dir, a.flags.strict, a.progress
	opts.VerifyOptions.Ignore, opts.VerifyOptions.WebhookURL = opts.StorageOptions.Ignore, opts.StorageOptions.WebhookURL
	a.runner = &runner.Runner{Options: opts, Client: client, Findings: &a.findings, Report: &a.report}
	a.runner.Begin(a.whoAndWhere(config))
	return a.runner, a.proxies.Wait(ctx, client.WaitTimeout(), a.log)
}

func (a *app) usesEmbedded() bool {
	return a.options.Migrations != nil && !a.command.Flags().Changed("dir")
}

// migrationFiles returns the folder of migrations: --dir, or else those in the program.
func (a *app) migrationFiles() fs.FS {
	if a.usesEmbedded() {
		return runner.Embedded(a.options.Migrations)
	}
	return os.DirFS(cmp.Or(a.flags.dir, "."))
}

// loadSet reads the migrations into the flags. With optional, a default folder that is absent is an empty set.
func (a *app) loadSet(optional bool) (err error) {
	files := a.migrationFiles()
	if _, err := fs.Stat(files, "."); errors.Is(err, fs.ErrNotExist) {
		if optional && !a.command.Flags().Changed("dir") {
			return nil
		}
		return fault.Usagef("the folder %s does not exist. Say where the migrations are with --dir", a.flags.dir)
	}
	a.flags.run.Set, err = spec.Load(files, a.flags.dir, runner.LoadOptions(a.options.Funcs))
	if err == nil && !optional && len(a.flags.run.Set) == 0 {
		return fault.Usagef("%s holds no migration. Check --dir: a file is named like 0001_name.yaml", a.flags.dir)
	}
	return err
}
