#!/bin/sh
# Usage: build.sh PROGRAM VERSION DIR
# Writes DIR/runprobe_VERSION_ARCH.deb and prints its path. It needs no root.
# Its files are dated SOURCE_DATE_EPOCH.
set -eu
umask 022
export LC_ALL=C

program=$1 version=$2
here=$(cd "$(dirname "$0")" && pwd)
top=$here/../..
package=$(cd "$3" && pwd)/runprobe_${version}_$(dpkg --print-architecture).deb
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/runprobe

install -D -s -m 755 "$program" "$root/usr/bin/runprobe"
install -D -m 644 -t "$root/usr/lib/systemd/system" "$top/deploy/systemd/runprobe.service"
install -D -m 644 -t "$root/etc/runprobe" "$top/deploy/systemd/runprobe.yaml"
# It may come to hold a token, and only systemd reads it.
install -m 600 -t "$root/etc/runprobe" "$top/deploy/systemd/environment"
install -D -m 644 -t "$root/usr/share/doc/runprobe" "$top"/docs/*.md
install -D -m 755 -t "$root/DEBIAN" "$here/postinst" "$here/prerm" "$here/postrm"

# dpkg's tools expect a source package around them.
cd "$work"
cp "$here/control" debian/control
printf 'runprobe (%s) unstable; urgency=medium\n\n  * Release.\n\n -- %s  %s\n' "$version" \
    "$(sed -n 's/^Maintainer: //p' debian/control)" \
    "$(date -uR -d "@$SOURCE_DATE_EPOCH")" >debian/changelog
dpkg-shlibdeps "$root/usr/bin/runprobe"
# The program loads gRPC only when it is chosen, so that finds no trace of it.
grpc=$(grep -aom 1 'libgrpc\.so\.[0-9]*' "$root/usr/bin/runprobe" | sort -u)
echo "grpc:Depends=$(dpkg-query --search "*/$grpc" | cut -d: -f1 | sort -u)" >>debian/substvars
(cd "$root" && find etc -type f -printf '/%p\n' | sort >DEBIAN/conffiles)
(cd "$root" && find usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums)
dpkg-gencontrol -P"$root"
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$package"
