# Scores the report's findings against known faults: the host's cases, a guest's, both together, and tests/jobs.
.PHONY: bench-diagnosis bench-ranks

DIAGNOSIS = tests/bench/diagnosis.py
DIAGNOSIS_OUT = $(abspath $(BUILD))/bench-diagnosis
DIAGNOSIS_RUNS ?= 5

bench-diagnosis: test-deps job-pythons $(BUILD)/pythons/has-requirements-training
	@deploy/install-packages.sh tests/demo/packages.txt tests/vm/packages.txt
	@$(MAKE) $(QUIET) all $(WORKLOADS)
	@rm -rf $(DIAGNOSIS_OUT)
	@/usr/bin/python3 -B $(DIAGNOSIS) --runs $(DIAGNOSIS_RUNS) --keep $(DIAGNOSIS_OUT)/host \
		$(DIAGNOSIS_FLAGS)
	@tests/vm/run.py --kernel 6.12 --out $(DIAGNOSIS_OUT)/guest -- /usr/bin/python3 -B $(DIAGNOSIS) \
		--guest --runs $(DIAGNOSIS_RUNS) --keep $(DIAGNOSIS_OUT)/guest
	@/usr/bin/python3 -B $(DIAGNOSIS) --score $(DIAGNOSIS_OUT)/host $(DIAGNOSIS_OUT)/guest
	@$(VENV)/bin/python -B tests/bench/slow_jobs.py --keep $(DIAGNOSIS_OUT)/jobs $(SLOW_JOBS_FLAGS)

bench-ranks: test-deps job-pythons $(BUILD)/pythons/has-requirements-training
	@deploy/install-packages.sh tests/e2e/packages.txt
	@$(MAKE) $(QUIET) all $(WORKLOADS)
	@$(VENV)/bin/python -uB tests/bench/ranks.py $(RANKS_FLAGS)
