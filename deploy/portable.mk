# `make portable`: a folder and a tarball that need nothing from a host but glibc 2.34.
.PHONY: portable

PORTABLE := $(BUILD)/portable
PORTABLE_TARBALL := $(BUILD)/runprobe-$(VERSION)-linux-$(ARCH).tar.gz
PORTABLE_PINS := deploy/portable/conda-$(ARCH).txt
PORTABLE_OBJ := $(BUILD)/portable-obj
PORTABLE_CONDA := $(BUILD)/portable-conda
PORTABLE_SYSROOT := $(PORTABLE_CONDA)/$(ARCH)-conda-linux-gnu/sysroot
# The libraries look for their settings and plug-ins here, so it must be a place that only root can
# write. A program with file capabilities may not use $ORIGIN, and finds its libraries only here.
PORTABLE_HOME := /usr/local/lib/runprobe
# It is empty. The loader names it when lib/ is not found, and so never mixes in a host's libraries.
PORTABLE_MARK := $(PORTABLE_OBJ)/runprobe-needs-its-lib-folder.so

# conda-forge has no libbpf, and protobuf-c must match protoc-c. These go inside the program.
PORTABLE_DEBS := libbpf-dev libprotobuf-c-dev uthash-dev
PORTABLE_HEADERS := bpf protobuf-c uthash.h utlist.h linux asm-generic $(ARCH)-linux-gnu/asm
PORTABLE_STATIC = $(foreach name,bpf protobuf-c,$(shell $(CC) -print-file-name=lib$(name).a))
PORTABLE_CC = $(CC) --sysroot=$(PORTABLE_SYSROOT) -B$(PORTABLE_SYSROOT)/usr/lib64

portable: deps
	@test -e $(PORTABLE_PINS) || { echo "No libraries are pinned for $(ARCH): write $(PORTABLE_PINS)" >&2; exit 1; }
	@deploy/install-packages.sh deploy/portable/packages.txt
	@$(MAKE) $(QUIET) $(PORTABLE_TARBALL)
	@echo $(PORTABLE_TARBALL)

$(PORTABLE_CONDA)/ready: $(PORTABLE_PINS)
	@command -v micromamba >/dev/null || { echo "The libraries come from conda-forge: install micromamba" >&2; exit 1; }
	rm -rf $(@D)
	micromamba create --yes --quiet --override-channels --channel conda-forge --no-deps --file $< \
		--prefix $(abspath $(@D)) --relocate-prefix $(PORTABLE_HOME)
	ln -s -t $(@D)/include $(addprefix /usr/include/,$(PORTABLE_HEADERS))
	@touch $@

$(eval $(call flavour,$(PORTABLE_OBJ),$$(PORTABLE_CC) $$(CFLAGS) -isystem $(PORTABLE_CONDA)/include \
	-include deploy/portable/host.h))
PORTABLE_OWN := $(addprefix $(PORTABLE_OBJ)/,exporter/cli/main.o deploy/portable/host.o)
$(PORTABLE_OWN) $(foreach layer,$(LAYERS),$(call objects,$(layer),$(PORTABLE_OBJ))): $(PORTABLE_CONDA)/ready
$(PORTABLE_OBJ)/%.o: GRPC_LIBRARY = $(PORTABLE_CONDA)/lib/libgrpc.so

$(PORTABLE_MARK):
	@mkdir -p $(@D)
	$(CC) -shared -nostdlib -Wl,-soname,$(@F) -o $@ -x c /dev/null

# RPATH and not RUNPATH: it comes before a user's LD_LIBRARY_PATH, and holds for the libraries too.
$(PORTABLE_OBJ)/runprobe: $(PORTABLE_MARK) $(PORTABLE_OWN) $(call archives,cli,$(PORTABLE_OBJ))
	$(PORTABLE_CC) $(LDFLAGS) -s -o $@ -Wl,--no-as-needed $^ $(PORTABLE_STATIC) \
		-L$(PORTABLE_CONDA)/lib -Wl,-rpath-link,$(PORTABLE_CONDA)/lib \
		$(filter-out -lbpf -lprotobuf-c,$(LDLIBS)) -Wl,--wrap=curl_easy_init,--wrap=curl_easy_reset \
		-Wl,--disable-new-dtags,-rpath,'$$ORIGIN/lib:$(PORTABLE_HOME)/lib'

$(PORTABLE_TARBALL): $(PORTABLE_OBJ)/runprobe deploy/portable/bundle.py deploy/sbom.py
	rm -rf $(PORTABLE)
	deploy/portable/bundle.py $< $(PORTABLE_CONDA) $(VERSION) $(PORTABLE) $(PORTABLE_DEBS)
	tar --create --sort=name --mtime=@$(SOURCE_DATE_EPOCH) --owner=0 --group=0 --numeric-owner \
		--mode=a-s --use-compress-program='gzip -n' --transform='s,^\.,runprobe,' -C $(PORTABLE) -f $@ .
	cp $(PORTABLE)/sbom.cdx.json $(@:.tar.gz=.cdx.json)
	cd $(@D) && sha256sum $(@F) $(@F:.tar.gz=.cdx.json) >$(@F:.tar.gz=.sha256)
