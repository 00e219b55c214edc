# `make deb` builds a Debian package for this host's release and architecture, in $(BUILD).
.PHONY: deb

deb: deps
	@deploy/install-packages.sh deploy/deb/packages.txt
	@$(MAKE) $(QUIET) all
	@SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) deploy/deb/build.sh $(BUILD)/runprobe $(VERSION) $(BUILD)
