# The figures for `report` and `serve` in docs/serve.md. It takes three minutes and 500 MB of disk.
.PHONY: bench-readers

bench-readers: deps
	@deploy/install-packages.sh tests/bench/readers-packages.txt
	@$(MAKE) $(QUIET) all
	@PYTHONPATH=tests /usr/bin/python3 -B tests/bench/readers.py
