.PHONY: cover

COVER = $(CURDIR)/bin/cover
PRODUCT = $(shell go list -deps -f '{{if and .Module .Module.Main}}{{.ImportPath}}{{end}}' ./cmd/... ./pkg/... | paste -sd, -)

# The tests, and the programs that they start, all write their counters into one folder. go test would give them
# a temporary one: -test.gocoverdir replaces it for the tests, and GOCOVERDIR for the programs.
cover: tools ## Print the statement coverage of the tests and of the binary that they run (PACKAGES narrows the tests)
	rm -rf "$(COVER)" && mkdir -p "$(COVER)/counters"
	go build -cover -o "$(COVER)/upgrade" ./cmd/upgrade
	@TESTENV_BINARY="$(COVER)/upgrade" $(GO_TEST) -short=false -cover -coverpkg=$(PRODUCT) \
		-exec='env "GOCOVERDIR=$(COVER)/counters"' $(PACKAGES) -args -test.gocoverdir="$(COVER)/counters" \
		>"$(COVER)/test.log" || { cat "$(COVER)/test.log"; exit 1; }
	go tool covdata textfmt -i="$(COVER)/counters" -o="$(COVER)/profile.txt"
	@awk -v module="$$(go list -m)/" ' \
		function row(name, hit, all) { return sprintf("%-36s %5.1f%% of %5d statements", name, 100 * hit / all, all) } \
		NR > 1 && $$2 > 0 { \
			name = substr($$1, length(module) + 1); sub("/[^/]*$$", "", name); \
			all[name] += $$2; total += $$2; \
			if ($$3 > 0) { hit[name] += $$2; covered += $$2 } \
		} \
		END { \
			for (name in all) print row(name, hit[name], all[name]) | "sort"; \
			close("sort"); \
			print row("total", covered, total) \
		}' "$(COVER)/profile.txt"
