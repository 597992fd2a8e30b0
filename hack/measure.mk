.PHONY: bench soak fuzz

BENCH = .
bench: tools ## Measure speed and memory beside simpler programs (BENCH narrows it; over an hour in all)
	go test ./test/bench -run='^$$' -bench='$(BENCH)' -benchtime=1x -timeout=3h -v

SEEDS = 200
NEIGHBOUR_SEEDS = 500
soak: tools ## Run every verb under seeded faults (SEEDS) and beside seeded neighbours (NEIGHBOUR_SEEDS)
	go test -tags=soak ./test/soak -count=1 -timeout=3h -v -seeds=$(SEEDS)
	go test ./test/neighbours -count=1 -timeout=3h -v -seeds=$(NEIGHBOUR_SEEDS)

FUZZTIME = 2m
fuzz: ## Fuzz the migration loader and the manifest rewriter (FUZZTIME each)
	go test ./internal/migrate/spec -run='^$$' -fuzz=FuzzLoad -fuzztime=$(FUZZTIME) -fuzzminimizetime=2s
	go test ./internal/yamlfile -run='^$$' -fuzz=FuzzRewrite -fuzztime=$(FUZZTIME) -fuzzminimizetime=2s
