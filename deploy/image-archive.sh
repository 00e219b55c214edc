#!/usr/bin/env bash
# Usage: image-archive.sh ROOT TAG ARCHIVE [FLAG...]
# Packs the folder ROOT as an OCI archive of one layer, and prints the image's digest. The flags
# are those of `umoci config`. The same files always give the same digest.
set -euo pipefail
umask 022

root=$1 tag=$2 archive=$3
shift 3
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

pack() {
    tar --create --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=a-s \
        -C "$1" -f "$2" .
}

image=$work/layout:$tag
epoch=1970-01-01T00:00:00Z
pack "$root" "$work/layer.tar"
umoci init --layout "$work/layout"
umoci new --image "$image"
umoci raw add-layer --image "$image" --history.created "$epoch" "$work/layer.tar"
umoci config --image "$image" --no-history --created "$epoch" "$@"
umoci gc --layout "$work/layout"
pack "$work/layout" "$archive"
grep -o 'sha256:[0-9a-f]*' "$work/layout/index.json"
