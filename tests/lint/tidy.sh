#!/usr/bin/env bash
# tidy.sh FILE COMPILER_FLAG...: clang-tidy, unless it has passed the very same text before.
set -euo pipefail

cache=${XDG_CACHE_HOME:-$HOME/.cache}/runprobe/tidy
key=$({
    clang-tidy --version
    cat .clang-tidy
    echo "$@"
    clang -E -frewrite-includes "$@"
} | sha256sum)
[[ -e $cache/${key%% *} ]] && exit
if ! findings=$(clang-tidy --quiet "$1" -- "${@:2}" 2>&1); then
    echo "$findings"
    exit 1
fi
mkdir -p "$cache"
touch "$cache/${key%% *}"
