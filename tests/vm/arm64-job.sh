#!/usr/bin/env bash
# Usage: arm64-job.sh RUNPROBE OUT CALLS JOB
# Runs in the arm64 guest, which has no pytest. test_arm64.py reads what it leaves in OUT.
set -eu
runprobe=$1
cd "$2"

record() {
    "$runprobe" exec --run-id "$1" --store store --window 1s -- "${@:2}"
}

mkdir /sys/fs/cgroup/check
"$runprobe" check --format json --cgroup-root /sys/fs/cgroup/check >check.json || true
record sleep sleep 5
# shellcheck disable=SC2016 # for the inner shell
record spin bash -c 'while ((SECONDS < 4)); do :; done; read -r ns _ </proc/$$/schedstat
    echo "$ns" >spin.ns'
cat >job.py <<'PYTHON'
import threading, time
def fetch():
    for _ in range(20): time.sleep(0.4)
def train():
    worker = threading.Thread(target=fetch)
    worker.start()
    worker.join()
train()
PYTHON
record python python3.11 job.py
strace -fc -o strace.txt sh -c "$4"
# A bystander makes the same calls meanwhile.
sh -c "for _ in 1 2 3 4 5 6 7 8; do $4; cd /; done" &
RUNPROBE_SYSCALLS=$3 record calls sh -c "$4; unshare --uts true"
wait
