# The sizes in docs/operations.md. It takes about four minutes, and measures no speed.
.PHONY: bench-sizing

bench-sizing: deps
	@deploy/install-packages.sh tests/demo/packages.txt
	@$(MAKE) $(QUIET) all
	tests/e2e/fetch-backends.sh $(BUILD)/backends
	@PYTHONPATH=tests /usr/bin/python3 -B tests/bench/sizing.py
