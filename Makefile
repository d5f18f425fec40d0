# Each target installs the system packages that it lacks (scripts/deps.sh).

export PREFIX ?= /usr/local
PKGS ?= ./...
TESTFLAGS ?=
KILLS ?= 1000
# make lint runs go vet, which go test would repeat for each MPI and for the race detector.
GOTEST = go test -vet=off -count=1 -timeout 20m $(TESTFLAGS)
MPIS = ompio romio mpich openmpi5

.PHONY: help build install demo test test-modes test-large test-race test-mpis $(MPIS:%=test-%) test-exchange test-abi test-cross
.PHONY: test-cluster test-slurm test-nfs test-memory test-s3 test-container test-sweeps soak soak-s3 test-all lint bench clean
.PHONY: build-deps test-deps mpich-deps cluster-deps guest-deps
# Jobs compete for cores, and installations for apt's lock.
.NOTPARALLEL:

# make test runs each scenario in a sample of the modes, and skips the long tests. These targets do not.
test-large test-race $(MPIS:%=test-%) test-cluster test-sweeps: export MPITEST_LARGE = 1
test-modes test-race $(MPIS:%=test-%) test-nfs test-sweeps soak soak-s3: export TESTKIT_MODES = all

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z].*## / { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

build: build-deps ## Build the commands and examples into bin/
	go build -o bin/ ./cmd/... ./examples/...

install: ## Install the commands and the libraries for C, Fortran, SCR and VeloC (PREFIX=/usr/local MPICC=mpicc)
	@scripts/deps.sh mpi hdf5 fortran
	scripts/install.sh "$$PREFIX"

demo: build-deps ## Kill a solver, restart it on fewer ranks and compare the results
	go build -o bin/ ./cmd/ckpt ./examples/heat
	@scripts/demo.sh

test: test-deps ## Run the tests (choose some with PKGS=./layout TESTFLAGS='-run Split')
	$(GOTEST) $(PKGS)

test-modes: test-deps ## Run the jobs in tests/ in every mode, with more seeds of the property test
	$(GOTEST) ./tests -seeds 60

test-large: test-deps ## Run the long tests that make test skips
	$(GOTEST) $$(grep -rl --include='*_test.go' mpitest.Large . | xargs dirname | sort -u) \
		-run "^($$(grep -rh -B1 --include='*_test.go' mpitest.Large . | grep -o 'Test[[:alnum:]]*' | paste -sd '|'))$$"

test-race: test-deps ## Run the tests, ranks included, under the race detector
	$(GOTEST) -race $(PKGS)

test-mpis: $(MPIS:%=test-%) test-exchange ## Run the short tests on each MPI, then test-exchange

test-mpich: mpich-deps
$(MPIS:%=test-%): test-%: test-deps
	scripts/with-mpi.sh $* $(GOTEST) -short $(PKGS)

test-exchange: test-deps mpich-deps ## Restore under each MPI what the others wrote
	scripts/test-exchange.sh $(MPIS)

test-abi: test-deps ## Build and run against the standard ABI of MPI 5 (needs micromamba)
	scripts/test-abi.sh

test-cluster: test-slurm ## Run jobs on several nodes over GlusterFS and under Slurm (needs root)
	$(GOTEST) ./tests/portability -run '^TestCluster'

test-slurm: test-deps cluster-deps
	$(GOTEST) ./examples/slurm -cluster

test-nfs: test-deps guest-deps ## Run jobs on the kernel's NFS 3 and 4.2, in a user-mode Linux guest
	$(GOTEST) -timeout 1h -exec '"$(CURDIR)/scripts/guest.sh"' ./tests/filesystems -run '^TestNFS'

test-memory: test-deps guest-deps ## Run jobs under real limits on memory, in the same guest
	$(GOTEST) ./tests/memory -guest

test-s3: test-deps ## Run the tests that need an S3 server, on MinIO (needs micromamba)
	RCLONE=$${RCLONE:-$$(scripts/conda.sh rclone)/bin/rclone} scripts/with-minio.sh $(GOTEST) -run 'S3|Bucket' $(TESTFLAGS) \
		$$(grep -rl --include='*_test.go' testing/s3test . | xargs dirname | sort -u)

test-cross: test-deps ## Compile the readers for Windows and macOS, which make test only type-checks
	$(GOTEST) ./tests/portability -run OtherSystems -crossbuild

test-container: ## Build Dockerfile.mpi, test inside it, and restart a job across two containers
	scripts/test-container.sh $(TESTFLAGS) -short $(PKGS)

test-sweeps: test-deps ## Try every case of each fault sweep
	$(GOTEST) ./tests/filesystems
	$(GOTEST) ./tests/faults ./tests/rdma -timeout 0 -exhaustive
	$(GOTEST) ./cmd/ckpt -run Drill -exhaustive
	scripts/with-mpi.sh openmpi5 $(GOTEST) ./examples/survive -timeout 0 -exhaustive
	$(GOTEST) ./internal/engine -timeout 0 -exhaustive -lives 20000
	$(GOTEST) ./abft -seeds 2000
	scripts/with-minio.sh $(GOTEST) ./internal/tier/bucket -timeout 0 -run RandomLives -lives 200
	scripts/with-minio.sh $(GOTEST) ./s3 -timeout 0 -exhaustive
	scripts/with-minio.sh $(GOTEST) ./tests -run Bucket

soak: test-deps ## Kill KILLS=1000 jobs at random moments, and check each restart
	$(GOTEST) ./tests/faults -timeout 0 -run 'Soak$$' -kills $(KILLS) -v

soak-s3: test-deps ## The same in a bucket, on MinIO (needs micromamba)
	scripts/with-minio.sh $(GOTEST) ./tests/faults -timeout 0 -run SoakInABucket -kills $(KILLS) -v

test-all: lint demo test-cluster test-nfs test-memory test-s3 test test-modes test-large test-race test-mpis test-abi test-cross test-container test-sweeps soak soak-s3 ## Run everything (needs root)

lint: build-deps ## Run go vet and the linters, and check that the API stays compatible
	go vet $(PKGS)
	go build -tags lint -o /dev/null ./capi
	go vet -tags nompi ./capi
	scripts/lint.sh $(PKGS)
	scripts/lint-python.sh
	go run ./internal/testing/headercheck
	scripts/apidiff.sh

bench: build ## Run the benchmarks
	scripts/bench.sh

clean: ## Remove bin/
	rm -rf bin

build-deps:
	@scripts/deps.sh mpi hdf5 nodes

test-deps:
	@scripts/deps.sh mpi hdf5 nodes test fortran languages python
	@go mod download

mpich-deps:
	@scripts/deps.sh mpich

cluster-deps:
	@test "$$(id -u)" = 0 || { echo "GlusterFS and Slurm need root." >&2; exit 1; }
	@scripts/deps.sh gluster slurm

guest-deps:
	@scripts/deps.sh guest nfs
