#!/busybox sh
# shellcheck shell=dash
# Process 1 of a guest. It runs twice: in the initramfs, to assemble the root, and then in that
# root, to run the job. A failure ends it, the kernel panics, and the host shows the console.
set -eu

# The host's `settings` file sets these, and lists the folders to keep visible as "$@".
root='' modules='' out=''

share() {
    mkdir -p "$2"
    mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "$2"
}

mount_new() {
    mkdir -p "$2"
    mount -t "$1" -o "${3:-rw}" "$1" "$2"
}

bind() {
    mkdir -p "$2"
    mount -o bind "$1" "$2"
}

overlay() {
    mkdir -p "/changes$2/upper" "/changes$2/work" "$2"
    mount -t overlay -o "lowerdir=$1,upperdir=/changes$2/upper,workdir=/changes$2/work" overlay "$2"
}

mount_system() {
    mount_new proc /new/proc
    mount_new sysfs /new/sys
    mount_new cgroup2 /new/sys/fs/cgroup
    echo '+cpu +cpuset +io +memory +pids' >/new/sys/fs/cgroup/cgroup.subtree_control
    mount_new devtmpfs /new/dev
    mount_new devpts /new/dev/pts
    mount_new tmpfs /new/dev/shm
    mount_new tmpfs /new/run mode=755
    mount_new tmpfs /new/tmp
    ln -s /proc/self/fd /new/dev/fd
    ln -s fd/0 /new/dev/stdin
    ln -s fd/1 /new/dev/stdout
    ln -s fd/2 /new/dev/stderr
}

assemble_root() {
    for module in /modules/*.ko; do insmod "$module"; done
    share host /host ro,cache=loose
    mount_new tmpfs /changes mode=755
    overlay /host /visible
    if [ "$root" = / ]; then bind /visible /new; else overlay "/host$root" /new; fi
    mount_system
    for folder in "$@"; do bind "/visible$folder" "/new$folder"; done
    bind "/visible$modules" "/new/lib/modules/$(uname -r)"
    [ -z "$out" ] || share out "/new$out" cache=none
    share control /new/run/guest/control cache=none
    cp /busybox /init /new/run/guest
    exec switch_root /new /run/guest/busybox sh /run/guest/init job
}

run_job() {
    cd /run/guest
    ip link set lo up
    # Pipes keep the job itself from waiting on the share.
    mkfifo -m 666 stdout stderr
    cat stdout >>control/stdout &
    cat stderr >>control/stderr &
    local status=0
    /bin/sh control/job </dev/null >stdout 2>stderr || status=$?
    # A process that the job left behind may hold the pipes open for ever.
    for _ in $(seq 100); do
        jobs >running
        grep -q Running running || break
        sleep 0.05
    done
    echo "$status" >control/status
    poweroff -n -f
}

if [ "${1:-}" = job ]; then
    PATH=/run/guest/bin
    /run/guest/busybox mkdir "$PATH"
    /run/guest/busybox --install -s "$PATH"
    run_job
else
    PATH=/bin
    /busybox mkdir -p /bin /proc
    /busybox mount -t proc proc /proc
    /busybox --install -s /bin
    # shellcheck source=/dev/null
    . /settings
    assemble_root "$@"
fi
