# The interpreters that the slow jobs and the test of frames run on. They come from conda-forge.
.PHONY: job-pythons

PYTHONS := $(BUILD)/pythons
PYTHON_VERSIONS := 3.8 3.9 3.10 3.11 3.12 3.13 3.14

$(PYTHONS)/%/bin/python:
	@command -v micromamba >/dev/null || { echo "Python $* comes from conda-forge: install micromamba" >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(abspath $(PYTHONS))/$* --channel conda-forge python=$* pip

$(PYTHONS)/has-%: tests/jobs/%.txt | $(PYTHONS)/3.12/bin/python
	$(PYTHONS)/3.12/bin/python -m pip install --quiet --root-user-action ignore -r $<
	@touch $@

job-pythons: $(PYTHON_VERSIONS:%=$(PYTHONS)/%/bin/python) $(PYTHONS)/has-requirements

test-e2e: job-pythons
