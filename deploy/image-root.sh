#!/usr/bin/env bash
# Usage: image-root.sh PROGRAM ROOT
# Fills the new folder ROOT with the image's files: the program, the Debian libraries that it
# loads, and the public certificate authorities. The Dockerfile and `make image` both use it.
set -euo pipefail
shopt -s inherit_errexit
umask 022
export LC_ALL=C

program=$1 root=$2

# With /usr merged, dpkg knows a file by only one of its two paths.
package_of() {
    local real
    real=$(realpath "$1")
    { dpkg-query --search "$real" 2>/dev/null || dpkg-query --search "${real#/usr}"; } |
        sed -n '/^diversion /!s/: .*//p'
}

# Scanners read these records to find what an image holds.
describe() {
    local name=${1%:*}
    dpkg-query --status "$1" >"$root/var/lib/dpkg/status.d/$name"
    # Slim base images keep this file too, but a host may be set to leave out all of doc/.
    [[ ! -e /usr/share/doc/$name/copyright ]] ||
        install -D -m 644 {,"$root"}"/usr/share/doc/$name/copyright"
}

# The program loads gRPC only when it is chosen, so ldd alone would miss it.
loaded=$(LD_PRELOAD=$(grep -aom 1 'libgrpc\.so\.[0-9]*' "$program" | sort -u) ldd "$program")
if grep 'not found' <<<"$loaded" >&2; then
    echo "image-root: $program needs libraries that are not installed: run make deps" >&2
    exit 1
fi
mapfile -t libraries < <(grep -o '/[^ ]*' <<<"$loaded")

mkdir "$root"
mkdir -p "$root"/var/lib/{runprobe,dpkg/status.d}
install -D -s "$program" "$root/usr/bin/runprobe"
for library in "${libraries[@]}"; do install -D {,"$root"}"$library"; done
install -D -m 644 {,"$root"}/etc/os-release
# Debian's own list, so that the builder's local authorities stay out of the image.
mkdir -p "$root/etc/ssl/certs"
awk 1 /usr/share/ca-certificates/mozilla/*.crt >"$root/etc/ssl/certs/ca-certificates.crt"
printf '%s\n' root:x:0:0::/:/sbin/nologin runprobe:x:65532:65532::/:/sbin/nologin >"$root/etc/passwd"
printf '%s\n' root:x:0: runprobe:x:65532: >"$root/etc/group"
echo 'hosts: files dns' >"$root/etc/nsswitch.conf"

packages=$(for library in "${libraries[@]}"; do package_of "$library"; done | sort -u)
# uthash is a header, so it is inside the program.
for package in $packages ca-certificates uthash-dev; do describe "$package"; done
