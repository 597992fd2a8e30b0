package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/upgrade/upgrade/internal/api/object"
	"github.com/upgrade/upgrade/internal/fault"
	"github.com/upgrade/upgrade/internal/job/ready"
	"github.com/upgrade/upgrade/internal/job/sidecar"
	"github.com/upgrade/upgrade/internal/kube"
	"github.com/upgrade/upgrade/internal/migrate/spec"
	"github.com/upgrade/upgrade/internal/migrate/storageversion"
	"github.com/upgrade/upgrade/internal/runner"
	"github.com/upgrade/upgrade/internal/state"
)

const (
	outputText = "text"
	outputJSON = "json"
	outputYAML = "yaml"
	defaultDir = "migrations"
)

// flags holds the values of all flags. Each add method gives a command one group of them.
type flags struct {
	writeAccept       string
	output, logFormat string
	verbose, strict   bool

	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	timeout    time.Duration
	client     kube.Options
	sidecar    sidecar.Settings

	dir     string
	samples []string
	crds    []string
	// run is filled in directly, as far as its fields are flags.
	run runner.Options
}

func (f *flags) addOutput(set *pflag.FlagSet) {
	set.VarP(choice(&f.output, outputText, outputJSON, outputYAML), "output", "o", "format of the results on stdout")
	set.Var(choice(&f.logFormat, outputText, outputJSON), "log-format", "format of the log on stderr")
	set.BoolVarP(&f.verbose, "verbose", "v", false, "log more, and show all details")
	set.BoolVar(&f.strict, "strict", false, "fail on warnings")
}

func (f *flags) addSidecar(set *pflag.FlagSet) {
	set.StringVar(&f.sidecar.Kind, "sidecar", "auto", "the proxy beside the Job: "+strings.Join(sidecar.Kinds(), ", "))
	set.StringVar(&f.sidecar.ReadyURL, "sidecar-ready-url", "", "`URL` that answers once the sidecar is ready")
	set.StringVar(&f.sidecar.QuitURL, "sidecar-quit-url", "", "`URL` to POST to so that the sidecar quits")
	set.BoolVar(&f.sidecar.NoWait, "sidecar-no-wait", false, "do not wait for the sidecar")
	set.BoolVar(&f.sidecar.NoQuit, "sidecar-no-quit", false, "do not ask the sidecar to quit")
}

// isData reports that the results are for a program.
func (f *flags) isData() bool { return f.output == outputJSON || f.output == outputYAML }

// addConnection is for the flags that say how this machine reaches a cluster.
func (f *flags) addConnection(set *pflag.FlagSet) {
	set.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig `FILE`; without it KUBECONFIG, ~/.kube/config or the pod's own account")
	// -n is another thing here, and a password on a command line is no longer taken by any server.
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ContextOverrideFlags.Namespace, names.AuthOverrideFlags.Username, names.AuthOverrideFlags.Password = clientcmd.FlagInfo{}, clientcmd.FlagInfo{}, clientcmd.FlagInfo{}
	names.ClusterOverrideFlags.APIServer.ShortName, names.Timeout.Description = "s", "limit on each try of a request, such as 30s; with 0 it follows --wait-timeout"
	clientcmd.BindOverrideFlags(&f.overrides, set, names)
}

// addCluster is for every command that talks to a cluster.
func (f *flags) addCluster(set *pflag.FlagSet) {
	f.addConnection(set)
	f.addInCluster(set)
}

// addInCluster is for those of its flags that mean the same in a Job.
func (f *flags) addInCluster(set *pflag.FlagSet) {
	set.VarP(optional(&f.run.Home.Namespace, "string", spec.CheckNamespace), "namespace", "n",
		"where the ledger, the lock and --wait-for are; it never filters objects (default: the pod's)")
	set.Var(duration(&f.timeout, 0, 0), "timeout", "limit on the whole command (default none)")
	set.Var(duration(&f.client.WaitTimeout, kube.DefaultWaitTimeout, time.Millisecond), "wait-timeout", "limit on any one wait or outage")
	set.Var(list(&f.run.WaitFor, "KIND/NAME", ready.ParseTarget), "wait-for", "a workload or a CRD that must be ready first; repeatable")
	set.Var(atLeast(&f.client.Concurrency, kube.DefaultConcurrency, 1), "concurrency", "most requests in flight; below that it follows the server's latency")
	set.Var(rateValue(&f.client.QPS), "qps", "most requests a second (default no limit)")
	f.addSidecar(set)
}

func (f *flags) addName(set *pflag.FlagSet, name string) {
	set.StringVar(&f.run.Home.Name, "name", name, "the set's name, which names its ledger and its lock")
}

func (f *flags) addDir(set *pflag.FlagSet) {
	set.StringVar(&f.dir, "dir", defaultDir, "the `FOLDER` of migrations")
}

func (f *flags) addParams(set *pflag.FlagSet) {
	set.Var(params(&f.run.Params), "param", "a param of the migrations; repeatable")
}

func (f *flags) addScope(set *pflag.FlagSet) {
	set.Var(list(&f.run.ObjectNamespaces, "NAMESPACE", checked(spec.CheckNamespace)), "object-namespace",
		"limit every match to this namespace; repeatable")
}

func (f *flags) addLock(set *pflag.FlagSet) {
	set.Var(duration(&f.run.LockTTL, state.DefaultTTL, 2*time.Second), "lock-ttl", "how long the lock outlives a runner that was killed")
}

func (f *flags) addBackup(set *pflag.FlagSet) {
	set.StringVar(&f.run.Backup, "backup", "", "append each object to `FILE` before it is changed or deleted")
}

func (f *flags) addExitCode(set *pflag.FlagSet) {
	set.BoolVar(&f.run.ExitCode, "exit-code", false, "exit 3 if there are pending changes")
}

func (f *flags) addSettle(set *pflag.FlagSet) {
	set.Var(duration(&f.run.StorageOptions.Settle, storageversion.DefaultSettle, 0), "settle", "how long after the storage version changed to start rewriting")
}

func (f *flags) addHelmReleases(set *pflag.FlagSet) {
	set.BoolVar(&f.run.StorageOptions.HelmReleases, "helm-releases", false, "also rewrite the stored manifests of Helm releases; needs access to Secrets")
}

func (f *flags) addOptional(set *pflag.FlagSet) {
	set.BoolVar(&f.run.Optional, "optional", false, "let a CRD name or glob match nothing")
}

func (f *flags) addIgnore(set *pflag.FlagSet) {
	set.Var(each(&f.run.StorageOptions.Ignore, "PATH", object.ParsePattern), "ignore",
		"a path that conversion may drop, but for migrations, whose steps have their own; repeatable")
	f.addAccept(set)
}

func (f *flags) addWebhookURL(set *pflag.FlagSet) {
	set.Var(webhookURL(&f.run.StorageOptions.WebhookURL), "webhook-url", "where to reach the conversion webhook directly, such as a port-forward")
}

func (f *flags) addSamples(set *pflag.FlagSet) {
	set.Var(each(&f.samples, "PATH", parseText), "sample", "a file or a folder of objects whose conversion to verify too; repeatable")
}

// addSelection says what a run does. `manifests` passes these on to the Job.
func (f *flags) addSelection(set *pflag.FlagSet) {
	f.addDir(set)
	f.addParams(set)
	f.addScope(set)
	set.Var(choice(&f.run.Phase, spec.Post, spec.Pre), "phase", "pre runs only the migrations of that phase; post runs all that are pending")
	set.Var(versionValue(&f.run.To), "to", "the last migration to run")
	set.Var(versionValue(&f.run.Baseline), "baseline", "where there is no ledger yet, count migrations up to this one as applied")
	set.Var(list(&f.run.Verify, "CRD", checked(spec.CheckCRDArgument)), "verify",
		"check this CRD's conversion first, on every run; repeatable")
	set.Var(list(&f.run.Storage, "CRD", checked(spec.CheckCRDArgument)), "storage",
		"retire this CRD's old versions last, on every run; repeatable")
	f.addOptional(set)
	f.addIgnore(set)
	f.addSettle(set)
}

// fromEnvironment sets each flag that the command line did not from UPGRADE_<FLAG>.
// A repeatable flag takes one value a line.
func fromEnvironment(set *pflag.FlagSet) error {
	var errs []error
	set.VisitAll(func(flag *pflag.Flag) {
		variable := "UPGRADE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		text := os.Getenv(variable)
		if flag.Changed || text == "" || flag.Name == "help" {
			return
		}
		values := []string{text}
		if _, repeatable := flag.Value.(*repeated); repeatable {
			values = slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })
		}
		for _, value := range values {
			if err := flag.Value.Set(value); err != nil {
				if flag.Value.Type() == "bool" {
					err = fmt.Errorf("want true or false, not %q", value)
				}
				errs = append(errs, fmt.Errorf("%s, which is read as --%s: %w", variable, flag.Name, err))
			}
		}
		flag.Changed = true
	})
	return fault.Join(errs...)
}

// refuseDryRun keeps a variable that makes `storage` harmless from being passed over by another command that writes.
func refuseDryRun(command *cobra.Command) error {
	if dry, _ := strconv.ParseBool(os.Getenv("UPGRADE_DRY_RUN")); dry && alwaysWrites.of(command) {
		return fmt.Errorf("UPGRADE_DRY_RUN is set, but %s has no --dry-run, and would write. Unset it; `upgrade plan` shows what a run would do", command.Name())
	}
	return nil
}

// salvageFlags reads what it can of a command line that was refused: how to print the error, and which sidecar to tell.
func (a *app) salvageFlags(args []string) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.ParseErrorsAllowlist.UnknownFlags = true
	a.flags.addOutput(set)
	a.flags.addSidecar(set)
	set.BoolP("help", "h", false, "")
	// The parser stops at what is neither a flag nor an argument.
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return strings.HasPrefix(arg, "---") || strings.HasPrefix(arg, "--=") })
	_ = set.ParseAll(args, func(flag *pflag.Flag, value string) error {
		_ = set.Set(flag.Name, value)
		return nil
	})
	_ = fromEnvironment(set)
}
