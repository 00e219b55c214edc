# A model server beside a training job, with and without `runprobe balance`. About 6 minutes.
.PHONY: bench-balance

bench-balance: deps
	@deploy/install-packages.sh tests/demo/packages.txt
	@$(MAKE) $(QUIET) all
	@PYTHONPATH=tests /usr/bin/python3 -B -m bench.balance $(BALANCE_FLAGS)
