#!/busybox sh
# shellcheck shell=dash
# A node's initramfs: sets up the network and the disk, and hands over to systemd.
set -eu

address='' gateway=''
/busybox mkdir -p /bin /dev /proc /new
/busybox mount -t proc proc /proc
/busybox --install -s /bin
PATH=/bin
# shellcheck source=/dev/null
. /settings

mount -t devtmpfs dev /dev
for module in /modules/*.ko; do insmod "$module"; done
ip address add "$address/24" dev eth0
ip link set eth0 up
ip route add default via "$gateway"
mount -t ext4 -o noatime /dev/vda /new
exec switch_root /new /lib/systemd/systemd --unit=node.target
