# Each target installs the system packages that it lacks (scripts/deps.sh).

PKGS ?= ./...
TESTFLAGS ?=
GOTEST = go test -count=1 -timeout 20m $(TESTFLAGS)
MPIS = ompio romio mpich openmpi5

.PHONY: help build demo test test-race test-mpis $(MPIS:%=test-%) lint bench clean
.PHONY: build-deps test-deps mpich-deps
# Jobs compete for cores, and installations for apt's lock.
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z].*## / { printf "  make %-10s %s\n", $$1, $$2 }' Makefile

build: build-deps ## Build the commands and examples into bin/
	go build -o bin/ ./cmd/... ./examples/...

demo: build-deps ## Kill a solver, restart it on fewer ranks and compare the results
	go build -o bin/ ./cmd/ckpt ./examples/heat
	@scripts/demo.sh

test: test-deps ## Run the tests (choose some with PKGS=./layout TESTFLAGS='-run Split')
	$(GOTEST) $(PKGS)

test-race: test-deps ## Run the tests, ranks included, under the race detector
	$(GOTEST) -race $(PKGS)

test-mpis: $(MPIS:%=test-%) ## Run the tests on each MPI: test-ompio, test-romio, test-mpich, test-openmpi5

test-mpich: mpich-deps
$(MPIS:%=test-%): test-%: test-deps
	scripts/with-mpi.sh $* $(GOTEST) $(PKGS)

lint: build-deps ## Run go vet and golangci-lint
	go vet $(PKGS)
	scripts/lint.sh $(PKGS)

bench: build ## Run the benchmarks
	scripts/bench.sh

clean: ## Remove bin/
	rm -rf bin

build-deps:
	@scripts/deps.sh mpi hdf5 nodes

test-deps:
	@scripts/deps.sh mpi hdf5 nodes test

mpich-deps:
	@scripts/deps.sh mpich
