#!/usr/bin/env bash
# Usage: fetch-backends.sh [DIR]
# Links the real backends of the end-to-end tests into DIR (default: build/backends). They are
# built in the user's cache, keyed by their pins, so every clone shares them.
set -euo pipefail
shopt -s inherit_errexit

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
target=${1:-$here/../../build/backends}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/runprobe/backends
# sudo drops the place where Go's own installer puts it.
PATH=$PATH:/usr/local/go/bin

kubernetes_pins=(kubernetes-server=1.34 kubernetes-client=1.34 etcd=3.4)
helm_pins=(kubernetes-helm=3)
node_pins=(kubernetes-node=1.34)
polyaxon_pins=(polyaxon==2.18.0 kubernetes)
go_version=1.26

die() {
    echo "fetch-backends: $*" >&2
    exit 1
}

# cached NAME KEY BUILDER...: prints a folder that `BUILDER... FOLDER` has filled once for KEY.
# It is filled in place, because venvs and conda prefixes cannot be moved.
cached() {
    local name=$1 folder
    folder=$cache/$name-$(sha256sum <<<"$(uname -m) $2" | cut -c1-16)
    shift 2
    (
        flock 9
        [[ -e $folder/.complete ]] && exit
        echo "fetch-backends: getting $name" >&2
        rm -rf "$folder"
        "$@" "$folder" >&2 9>&-
        touch "$folder/.complete"
        echo "fetch-backends: got $name after $SECONDS s" >&2
    ) 9>"$folder.lock"
    echo "$folder"
}

conda_create() {
    local tool
    tool=$(command -v micromamba || command -v mamba || command -v conda) ||
        die "install micromamba (or conda) and put it on PATH: it provides $1"
    # The last argument is the folder.
    "$tool" create --quiet --yes --override-channels -c conda-forge -p "${!#}" "${@:1:$#-1}"
}

go_is_recent() {
    local found
    found=$(cd / && go env GOVERSION 2>/dev/null) || return 1
    printf '%s\n' "go$go_version" "$found" | sort --check=quiet --version-sort
}

# build_go MODULE PACKAGE PROGRAM FOLDER
build_go() {
    local toolchain
    if ! go_is_recent; then
        toolchain=$(cached go "$go_version" conda_create "go-nocgo=$go_version")
        PATH=$toolchain/bin:$PATH
    fi
    # The build's time matters here and the program's speed does not: no optimiser, no DWARF.
    CGO_ENABLED=0 go build -C "$here/$1" -buildvcs=false -gcflags='all=-N -l -dwarf=false' \
        -ldflags='-s -w' -o "$4/$3" "$2"
}

# Unpacked, since installing the package would start a service.
unpack_prometheus() {
    mkdir -p "$1"
    (cd "$1" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download prometheus) ||
        die "cannot download Debian's prometheus package: run apt-get update"
    dpkg -x "$1"/prometheus_*.deb "$1"
    rm "$1"/prometheus_*.deb
}

install_polyaxon() {
    /usr/bin/python3 -m venv "$1" || die "install python3-venv"
    "$1/bin/pip" install --quiet --disable-pip-version-check "${polyaxon_pins[@]}"
}

mkdir -p "$cache" "$target/bin"

kubernetes=$(cached kubernetes "${kubernetes_pins[*]}" conda_create "${kubernetes_pins[@]}")
node=$(cached node "${node_pins[*]}" conda_create "${node_pins[@]}")
helm=$(cached helm "${helm_pins[*]}" conda_create "${helm_pins[@]}")
prometheus=$(cached prometheus "$(cat /etc/debian_version)" unpack_prometheus)
polyaxon=$(cached polyaxon "${polyaxon_pins[*]} $(/usr/bin/python3 -V)" install_polyaxon)
collector=$(cached collector "$(cat "$here"/collector/*)" build_go collector . otelcol)
jaeger=$(cached jaeger "$(cat "$here"/jaeger/*)" \
    build_go jaeger github.com/jaegertracing/jaeger/cmd/jaeger jaeger)
# What `go tool pprof` builds and runs.
pprof=$(cached pprof "$go_version" build_go . cmd/pprof pprof)

ln -sf -t "$target/bin" "$collector/otelcol" "$jaeger/jaeger" "$pprof/pprof" \
    "$prometheus"/usr/bin/{prometheus,promtool} "$node/bin/kubelet" "$helm/bin/helm" \
    "$kubernetes"/bin/{kube-apiserver,kube-controller-manager,kube-scheduler,etcd,kubectl}
ln -sfn "$polyaxon" "$target/polyaxon"
