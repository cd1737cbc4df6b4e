GOLANGCI_VERSION := v2.15.0
GOLANGCI         := bin/golangci-lint-$(GOLANGCI_VERSION)
ALL_TAGS         := interop,full,bench

# ONLY is a pattern that picks interop tests, benchmarks or fuzz targets by name.
ONLY     ?= .
SCALE    ?= 1
FUZZTIME ?= 10s

.PHONY: build test vet lint generate demo fuzz interop interop-full bench clean

build: ## Build bin/kdir, a static binary
	CGO_ENABLED=0 go build -o bin/kdir .

test: ## Run every test that needs only Go
	go test ./...

vet:
	go vet -tags $(ALL_TAGS) ./...

lint: $(GOLANGCI)
	$(GOLANGCI) run

$(GOLANGCI):
	GOBIN="$(CURDIR)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
	mv bin/golangci-lint $@

generate: ## Rewrite man/ and completions/
	go run ./internal/generate

demo: build ## Run the main job on a copy of a directory that a real broker wrote
	@set -e; dir=$$(mktemp -d); trap 'rm -rf "$$dir"' EXIT; \
	go run ./internal/unpack kraft-4.4 "$$dir"; cd "$$dir"; now=$$(cat expected/now); \
	for job in 'log-dirs describe' 'retention explain' 'retention run'; do \
		printf '\n$$ kdir %s --server-properties server.properties --now %s\n' "$$job" "$$now"; \
		"$(CURDIR)/bin/kdir" $$job --server-properties server.properties --now "$$now"; \
	done

fuzz: ## Run each fuzz target for FUZZTIME
	@set -e; for pkg in $$(go list ./...); do \
		targets=$$(go test -list '^Fuzz' $$pkg); \
		for target in $$(echo "$$targets" | grep '^Fuzz' | grep -iE '$(ONLY)'); do \
			echo "$$pkg $$target"; go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$pkg; \
		done; \
	done

interop: ## Test against real brokers; needs Java 17 and Maven
	go test -tags interop -count 1 -parallel 4 -timeout 30m -run '(?i)$(ONLY)' ./interop/...

interop-full: ## The same with more seeds, and the long runs
	go test -tags interop,full -count 1 -parallel 4 -timeout 3h -run '(?i)$(ONLY)' ./interop/...

bench: ## Time kdir beside Kafka's tools; SCALE multiplies the workloads
	@cd interop/bench && go test -tags bench -timeout 6h -run '(?i)$(ONLY)' -scale $(SCALE)

clean:
	rm -rf bin dist
