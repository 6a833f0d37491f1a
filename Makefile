# Back ends whose headers are installed. `make TAGS=` builds without any.
have = $(shell echo | $(CC) -E -include $(1) - >/dev/null 2>&1 && echo $(2))
ifeq ($(origin TAGS),undefined)
TAGS := $(call have,rdma/fabric.h,ofi) $(call have,infiniband/verbs.h,ibv) $(call have,psm2.h,psm2)
endif

.PHONY: build test test-race test-integration test-fabrics test-all lint fuzz soak compare dist clean

build:
	go build -tags '$(TAGS)' -o bin/ ./cmd/lcirun ./cmd/lciinfo ./benchmarks/lcibench

# Needs only Go.
test:
	go test ./...

# Without the two programs that are mostly gonum's serial code.
test-race:
	go test -race -short $$(go list ./... | grep -vE '/(benchmarks/compare|examples/taskflow)$$')

# These need root and the packages that .ci/run lists.
test-integration:
	testbeds/test-integration

test-fabrics:
	testbeds/test-ofi short
	testbeds/test-ibv short
	testbeds/test-psm2 short

test-all: test test-race test-integration
	testbeds/test-ofi all
	testbeds/test-ibv all
	testbeds/test-psm2 all

lint:
	golangci-lint run --build-tags ofi,ibv,psm2,integration ./...
	golangci-lint run --build-tags purego ./internal/biased ./internal/fastmem ./internal/goroutine ./server/tcp ./lci/internal/coll

# Each fuzz target in turn, for FUZZTIME.
FUZZTIME = 5s
fuzz:
	@go list -tags '$(TAGS)' -f '{{.Dir}}' ./... | while read -r dir; do \
		for name in $$(grep -shoP '^func \KFuzz\w+' "$$dir"/*_test.go); do \
			go test -tags '$(TAGS)' -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x "$$dir" || exit; \
		done; \
	done

soak:
	go test ./lci/internal/simtest -run Lockstep -seeds 100000 -timeout 0

dist:
	go run ./internal/dist

compare:
	go run ./benchmarks/compare $(ARGS)

clean:
	rm -rf bin dist
