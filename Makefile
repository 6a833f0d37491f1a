# Back ends whose headers are installed. `make TAGS=` builds without any.
have = $(shell echo | $(CC) -E -include $(1) - >/dev/null 2>&1 && echo $(2))
ifeq ($(origin TAGS),undefined)
TAGS := $(call have,rdma/fabric.h,ofi) $(call have,infiniband/verbs.h,ibv) $(call have,psm2.h,psm2)
endif

.PHONY: build test test-race test-integration test-fabrics test-all lint soak compare dist clean

build:
	go build -tags '$(TAGS)' -o bin/ ./cmd/lcirun ./cmd/lciinfo ./benchmarks/lcibench

# Needs only Go.
test:
	go test ./...

test-race:
	go test -race -short ./...

# These need root and the packages that .ci/run lists.
test-integration:
	go test -tags integration -run Integration ./...

test-fabrics:
	testbeds/test-ofi short
	testbeds/test-ibv short
	testbeds/test-psm2 short

test-all: test test-race test-integration
	testbeds/test-ofi all
	testbeds/test-ibv all
	testbeds/test-psm2 all

compare:
	go run ./benchmarks/compare $(ARGS)

clean:
	rm -rf bin dist
