#!/bin/sh
# Installs the Debian packages named in the given files, one a line, unless they are all there.
set -eu

if ! command -v dpkg-query >/dev/null; then
    echo "Not a Debian system: install the equivalents of the packages in $*" >&2
    exit 0
fi
missing=$(sed '/^#/d; /^$/d' "$@" | while read -r package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
        printf '%s ' "$package"
done)
[ -n "$missing" ] || exit 0
if [ "$(id -u)" != 0 ]; then
    echo "These packages are missing; run this again with sudo: $missing" >&2
    exit 1
fi
echo "Installing $missing"
apt-get update -qq
# shellcheck disable=SC2086 # one word a package
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing >/dev/null
