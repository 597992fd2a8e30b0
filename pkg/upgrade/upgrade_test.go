package upgrade_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/upgrade/upgrade/pkg/upgrade"
)

func TestABadOptionIsRefusedBeforeAnyConnection(t *testing.T) {
	config := &rest.Config{Host: "https://cluster.invalid", Dial: func(context.Context, string, string) (net.Conn, error) {
		t.Error("it connected")
		return nil, errors.New("there is no cluster")
	}}
	crds := []string{"widgets.example.com"}
	for want, options := range map[string]upgrade.Options{
		`"Widget" is not a name`:      {Verify: []string{"Widget"}},
		`"[a" is not a name`:          {Storage: []string{"[a"}},
		`"" is not a name`:            {Storage: []string{""}},
		"not a plain path":            {Verify: crds, Ignore: []string{"spec"}},
		"not the name of a namespace": {Verify: crds, ObjectNamespaces: []string{"Shop"}},
		"pre or post":                 {Verify: crds, Phase: "Pre"},
		"declares the param":          {Verify: crds, Params: map[string]string{"a.b": ""}},
	} {
		options.Name, options.Namespace, options.WaitTimeout = "widgets", "shop", time.Millisecond
		if result, _ := upgrade.Run(t.Context(), config, nil, options); result.ExitCode != 4 || !strings.Contains(result.Error, want) {
			t.Errorf("want exit 4 and %q, got %d and %s", want, result.ExitCode, result.Error)
		}
	}
}
