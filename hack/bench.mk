# The long runs: benchmarks, the soak and fuzzing. The Makefile includes this.

SEED ?= 1
DURATION ?= 10m
# For `make bench`: cpu, latency, memory, tenants, scale or check.
PART ?=

.PHONY: bench soak fuzz

bench: rust ## Measure release builds against their baselines; PART=cpu runs one part
	@hack/tools $(KUBERNETES_SET) opa >/dev/null
	cargo build $(WORKSPACE) --release --bin hypervisor-ccm --bin hypervisor-webhook --bin bench
	@exec $(TARGET)/release/bench $(PART)

soak: rust ## Run two controllers and two webhooks under random trouble; takes SEED and DURATION
	@hack/tools $(KUBERNETES_SET) >/dev/null
	cargo build $(WORKSPACE)
	@exec $(TARGET)/debug/soak $(SEED) $(DURATION)

fuzz: test-tools compile ## Feed the readers random input for DURATION
	hack/fuzz $(DURATION)
