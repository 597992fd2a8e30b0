package upgrade_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"testing/fstest"

	"k8s.io/client-go/rest"

	"github.com/upgrade/upgrade/pkg/upgrade"
)

// An operator passes an embed.FS in place of the folder. examples/operator is a whole program.
func ExampleRun() {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	result, err := upgrade.Run(context.Background(), config, os.DirFS("migrations"), upgrade.Options{Name: "widgets", Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range result.Migrations {
		fmt.Println(m.Version, m.Name, m.State)
	}
}

// Every file is checked before the cluster is asked anything, and the report comes also with an error.
func ExampleRun_mistake() {
	migrations := fstest.MapFS{"0001_quota.yaml": {Data: []byte(`
steps:
  - match: {apiVersion: example.com/v1, kind: Widget}
    edit:
      - func: unregistered
`)}}
	result, err := upgrade.Run(context.Background(), &rest.Config{}, migrations, upgrade.Options{Name: "widgets", Namespace: "widgets-system"})
	fmt.Println(result.OK, result.ExitCode, err != nil)
	// Output: false 4 true
}
