# `make help` lists the targets, and docs/development.md explains them.

VERSION ?= $(shell scripts/version.sh)
PREFIX ?= /usr/local
BRAID_PEERS ?= $(CURDIR)/.peers
PYTHON ?= python3
SEEDS ?= 10000
FUZZTIME ?= 10s

export BRAID_PEERS

# `make lint` runs go vet. Leaving it out of the tests saves a pass over every dependency, for each kind of build.
TEST_FLAGS = -vet=off $(ARGS)
MODULES = . internal/cpu/kernel/gen
STAMP = -ldflags '-X github.com/braid-collectives/braid/internal/version.stamped=$(VERSION)'
# The settings of `make dist`, so that the two share their compiled packages.
ARM64 = CGO_ENABLED=0 GOOS=linux GOARCH=arm64 GOARM64=v8.0
ARM64_TEST = $(ARM64) go test ./internal/cpu/kernel -trimpath -exec 'qemu-aarch64 -cpu cortex-a53' $(TEST_FLAGS)
sources = git ls-files -z --cached --others --exclude-standard --

.PHONY: build install dist lib mpi wheel torch demo test race test-portable test-arm64 test-system test-peers test-pytorch gpu-kit test-gpu sim mutants fuzz soak old-kernel paper peers tools \
	lint lint-go lint-python lint-shell generate api clean help

build: ## Put switchd and braid-bench in bin/
	go build $(STAMP) -o bin/ ./switchd ./bench/braid-bench

install: ## Copy what `make build` made to PREFIX/bin
	@test -x bin/switchd -a -x bin/braid-bench || { echo 'run `make build` first'; exit 1; }
	install -d '$(DESTDIR)$(PREFIX)/bin'
	install bin/switchd bin/braid-bench '$(DESTDIR)$(PREFIX)/bin'

dist: ## Put static archives and Debian packages for amd64 and arm64 in dist/
	packaging/dist.sh '$(VERSION)' dist $(ARCH)

lib: ## Put libbraid.so, braid.h, braid.pc and NCCL's plugin under bin/c/; needs a C compiler
	VERSION='$(VERSION)' client/c/build.sh bin/c

mpi: lib ## Also put libbraid-mpi.so in bin/c/lib/, for the mpicc on PATH or that in MPICC
	client/mpi/build.sh bin/c

wheel: ## Put the Python package's wheel in dist/, after `make peers`; needs a C compiler
	'$(BRAID_PEERS)/bin/python' -m pip wheel --no-index --no-build-isolation --wheel-dir dist ./client/torch

torch: ## Install the Python package beside the PyTorch of `make peers`
	'$(BRAID_PEERS)/bin/python' -m pip install --no-index --no-build-isolation --force-reinstall ./client/torch

demo: ## Train on four ranks through a switchd, on loopback
	go build $(STAMP) -o bin/ ./switchd ./examples/train
	examples/train/demo.sh $(ARGS)

test: ## Run the tests; those that lack root or a program are skipped
	go test $(TEST_FLAGS) ./...

race: ## Run the short tests under the race detector; needs a C compiler
	GORACE=atexit_sleep_ms=0 go test -race -short $(TEST_FLAGS) ./...

test-portable: ## Compile the library for macOS, and test its datapath here
	GOOS=darwin GOARCH=arm64 go build ./client/allreduce/... ./switchd/server
	go test -tags portable -short $(TEST_FLAGS) ./client/allreduce/... ./internal/transport/local ./internal/transport/tcp ./internal/transport/udp

test-arm64: ## Vet the arm64 kernels, and test them on an emulated ARMv8.0 CPU; needs qemu-aarch64
	$(ARM64) go vet -trimpath ./internal/cpu/kernel
	$(ARM64_TEST) -run '^TestBestIsNEON$$' -v | grep -e '--- PASS' || { echo 'the neon kernels are not in use'; exit 1; }
	$(ARM64_TEST)

test-system: ## Run the slow tests that use root or outside programs
	scripts/test-tagged.sh system $(TEST_FLAGS)

test-peers: ## Run the tests that use PyTorch or Open MPI, after `make peers`
	scripts/test-tagged.sh peers $(TEST_FLAGS)

gpu-kit: ## Put in bin/gpu/ all that test-gpu needs on a machine without Go; needs a C compiler
	VERSION='$(VERSION)' client/nccl/gpu/kit.sh bin/gpu

test-gpu: $(if $(shell command -v go),gpu-kit) ## Train on a GPU through NCCL's plugin and braid_torch; needs PyTorch in PYTHON
	@test -f bin/gpu/check.py || { echo 'there is no Go here: run `make gpu-kit` elsewhere, and copy bin/gpu'; exit 1; }
	'$(PYTHON)' bin/gpu/check.py $(ARGS)

test-pytorch: ## Run PyTorch's own distributed_test on Braid, after `make peers torch`
	'$(BRAID_PEERS)/bin/python' client/torch/tests/conformance.py $(ARGS)

sim: ## Check the promises under simulated faults, on SEEDS seeds
	go run ./bench/braid-sim --seeds $(SEEDS) $(ARGS)

mutants: ## Break the code on purpose, and check that the simulator notices
	scripts/test-tagged.sh mutants -count 1 -timeout 30m $(TEST_FLAGS)

fuzz: ## Fuzz each target that matches FUZZ, for FUZZTIME
	scripts/fuzz.sh $(FUZZTIME) '$(FUZZ)'

soak: build ## Run real processes through kills and loss, for a quarter of an hour; needs root
	bin/braid-bench soak shrink
	bin/braid-bench soak footprint
	bin/braid-bench soak switch-kill
	bin/braid-bench soak loss

old-kernel: build ## Run jobs on Debian's kernel, or on the package KERNEL, under qemu
	SCENES='$(SCENES)' bench/oldkernel/boot.sh bin '$(KERNEL)' $(ARGS)

paper: ## Repeat the simulations of the Canary paper
	go run ./bench/braid-paper $(ARGS)

peers: ## Install PyTorch, Open MPI and MPICH in .peers/, from conda-forge
	bench/install-peers.sh '$(BRAID_PEERS)'

tools: ## Install the linters in .tools/, from conda-forge
	scripts/install-tools.sh .tools

lint: lint-go lint-python lint-shell ## Run every linter, after `make tools`

# Linters that `make tools` installed come before any others.
lint-go lint-python lint-shell: export PATH := $(CURDIR)/.tools/bin:$(PATH)
# Cached findings name files by the checkout that first had them. Once that is gone, its nolint comments are not seen.
lint-go: export GOLANGCI_LINT_CACHE ?= $(CURDIR)/.lint-cache

lint-go:
	@unformatted=$$($(sources) '*.go' | xargs -0 gofmt -l) && test -z "$$unformatted" || \
		{ echo "not as gofmt writes them: $$unformatted"; exit 1; }
	for module in $(MODULES); do (cd $$module && go mod tidy -diff && \
		go vet -tags mutants,peers,system ./... && golangci-lint run) || exit; done
	golangci-lint run --build-tags portable ./internal/transport/local ./internal/transport/poll ./internal/transport/tcp ./internal/transport/udp
	golangci-lint run --build-tags purego,race ./internal/cpu/kernel

lint-python:
	ruff check .
	ruff format --check .
	$(sources) '*.py' ':!:*test_*.py' ':!:*_test.py' ':!:*/tests/*' ':!:*/testdata/*' | xargs -0 mypy

lint-shell:
	$(sources) '*.sh' '*.sbatch' .ci/run 'packaging/debian/p*' | xargs -0 shellcheck -x

generate: ## Rewrite the generated code
	go generate ./...

api: ## Rewrite the lists of exported names in api/
	go test ./internal/testing/repotest -run TestExportedNames -update

clean: ## Remove what was built; .peers/ and .tools/ stay
	rm -rf bin dist .lint-cache .mypy_cache .ruff_cache

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' Makefile
	@echo 'ARGS goes to the program or to go test: make test ARGS="-run Shrink -v"'
