# What runprobe costs: docs/performance.md. BENCH_FLAGS='switch block' picks parts.
.PHONY: bench bench-soak bench-verifier bench-programs

BENCH_PROGRAMS := $(addprefix $(BUILD)/obj/tests/bench/,busy_pod dns_load empty_probe ping_pong)
BENCH_PYTHON = PYTHONPATH=tests /usr/bin/python3 -B -m

$(BENCH_PROGRAMS): %: %.o $(BUILD)/obj/libbase.a
	$(CC) -o $@ $^ $(LDLIBS)

bench-programs: test-deps
	@deploy/install-packages.sh tests/bench/overhead-packages.txt tests/demo/packages.txt
	@$(VENV)/bin/python -m pip install -q -r tests/bench/overhead-requirements.txt
	@$(MAKE) $(QUIET) all $(WORKLOADS) $(BENCH_PROGRAMS)

bench: bench-programs
	@$(BENCH_PYTHON) bench.overhead $(BENCH_FLAGS)

bench-soak: bench-programs
	@$(BENCH_PYTHON) bench.overhead soak $(BENCH_FLAGS)

bench-verifier: bench-programs
	@deploy/install-packages.sh tests/vm/packages.txt
	@$(BENCH_PYTHON) bench.overhead verifier
	@for kernel in $(GUEST_KERNELS); do \
		tests/vm/run.py --kernel $$kernel -- env $(BENCH_PYTHON) bench.overhead verifier || exit; \
	done
