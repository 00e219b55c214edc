# A model server beside a training job, with and without `runprobe balance`. About 6 minutes.
.PHONY: bench-balance

bench-balance: deps
	@deploy/install-packages.sh tests/demo/packages.txt
	@$(MAKE) $(QUIET) all
	@PYTHONPATH=tests /usr/bin/python3 -B -m bench.balance $(BALANCE_FLAGS)

# The same for a link, and in a guest for a disk and memory. About 9 minutes.
.PHONY: bench-balance-resources

RESOURCE_BENCH := env PYTHONPATH=tests /usr/bin/python3 -B -m bench.balance_resources

bench-balance-resources: deps
	@deploy/install-packages.sh tests/vm/packages.txt
	@$(MAKE) $(QUIET) all
	@$(RESOURCE_BENCH) network $(BALANCE_FLAGS)
	@tests/vm/run.py --kernel 6.12 -- $(RESOURCE_BENCH) io memory $(BALANCE_FLAGS)
