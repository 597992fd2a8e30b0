package cli

import (
	"bytes"
	"strings"
	"testing"
)

// unconnected runs a command whose kubeconfig is absent, so that good flags get as far as that error.
func unconnected(t *testing.T, line string) (code int, output string) {
	t.Helper()
	var out bytes.Buffer
	args := append(strings.Fields(line), "--kubeconfig=absent.yaml", "--sidecar=none")
	return newApp(Options{}, nil, &out, &out).execute(t.Context(), args), out.String()
}

func TestAFlagIsCheckedAsItsKeyInAFileIs(t *testing.T) {
	const storage, good = "storage widgets.example.com ", "reading the kubeconfig"
	for line, want := range map[string]string{
		storage + "--version=2":                       "is not a version",
		storage + "--version=V2":                      "is not a version",
		storage + "--version=example.com/v2":          "is not a version",
		storage + "--children=apps/Deployment":        "is not an apiVersion",
		storage + "--children=v1/Secret,V1/Pod":       "is not an apiVersion",
		storage + "--children=v1/pods.v1":             "is not a kind",
		storage + "--renamed=.a[]=.b":                 "the same number",
		storage + `--renamed=.a[]=.b["[]"]`:           "the same number",
		storage + "--renamed=.a=.b --renamed=.a=.c":   ".a is renamed to .b already",
		storage + "--ignore=spec":                     "plain path",
		storage + "--via=Status":                      "want main or status",
		storage + "gad_gets.example.com --optional":   "is not a name",
		storage + "gadgets.example.com,x.example.com": "is not a name",
		"verify deploy/widgets.example.com":           "is not a name",
		"verify [a.example.com":                       "is not a name",
		"verify a.example.com -n Shop":                "not the name of a namespace",
		"verify a.example.com --object-namespace=a_b": "not the name of a namespace",
		"wait -n shop.prod --wait-for=deploy/a":       "not the name of a namespace",
		"run --verify=Widget":                         "is not a name",
		"plan --storage=a.example.com,*.Example.com":  "is not a name",
		"run --param=a.b=1":                           "cannot name a param",
		"manifests --storage=Widget":                  "is not a name",

		storage + "--version=v2beta1 --via=status":         good,
		storage + "--version= --namespace=":                good,
		storage + "--children=v1/Secret,apps/v1/Job":       good,
		storage + "--renamed=.a=.b --renamed=.a=.b":        good,
		storage + `--renamed=.a["[]"]=.b`:                  good,
		storage + "secrets deployments.apps *":             good,
		`verify [A-Za-z]*\.example\.com [^a]?.example.com`: good,
	} {
		if code, output := unconnected(t, line); code != 4 || !strings.Contains(output, want) {
			t.Errorf("%s: want exit 4 and %q, got %d and %s", line, want, code, output)
		}
	}
}

func TestABadVariableIsNamedUnlessItsFlagIsGiven(t *testing.T) {
	t.Setenv("UPGRADE_VERSION", "1.2.3")
	for line, want := range map[string]string{
		"storage secrets":            `UPGRADE_VERSION, which is read as --version: "1.2.3" is not a version`,
		"storage secrets --version=": "reading the kubeconfig",
		"verify a.example.com":       "reading the kubeconfig",
	} {
		if code, output := unconnected(t, line); code != 4 || !strings.Contains(output, want) {
			t.Errorf("%s: want exit 4 and %q, got %d and %s", line, want, code, output)
		}
	}
}
