# shellcheck shell=bash
# Workers on one NFS mount, and doctors on two others. Each mount has its own caches.

ip link set lo up
mkdir /export /workers /one /other
mount -t tmpfs export /export
mount -t nfsd nfsd /proc/fs/nfsd
echo 'root:x:0:0::/:/bin/sh' >/etc/passwd
echo 'nfs 2049/tcp' >/etc/services
echo '127.0.0.1 localhost' >/etc/hosts
echo '/export 127.0.0.1(rw,fsid=0,no_root_squash,no_subtree_check,insecure)' >/etc/exports
touch /var/lib/nfs/{etab,rmtab}
exportfs -a
rpc.mountd -N 3 2>/dev/null
rpc.nfsd -N 3 -G 10 -L 10
for mount in /workers /one /other; do
  mount -t nfs4 -o vers=4.2,addr=127.0.0.1,clientaddr=127.0.0.1,nosharecache 127.0.0.1:/ $mount
done

# As on another host, it sees no process but itself.
doctor() {
  unshare -pf --mount-proc health "$@" --json || true
}

# fix_while_workers_live MOUNT RUN
fix_while_workers_live() {
  while workers_live; do
    doctor "/$1/$2" --fix --yes
    sleep 1
  done >"/tmp/$1"
}

both_fix() {
  fix_while_workers_live one "$1" &
  fix_while_workers_live other "$1"
  wait $!
}

new_run /workers/sound 12 0
SIM_THINK=3 start_workers /workers/sound 3
both_fix sound
no_alarm "nfs, two looping fixes beside 3 workers" /tmp/one /tmp/other
each_item_once /export/sound 12
counters_are /export/sound 0 12

new_run /workers/miscounted 6 0
miscount /workers/miscounted
SIM_THINK=30 start_workers /workers/miscounted 2
both_fix miscounted
applied=$(jq -cs '[.[].repairs[] | select(.outcome == "applied") | .id] | unique' /tmp/one /tmp/other)
[ "$applied" = '["rebuild-counters"]' ] || fail "beside live workers, the repairs were $applied"
counters_are /export/miscounted 0 6
echo "nfs, wrong counters beside 2 workers: rebuilt, and true at the end"

for round in 1 2 3 4 5; do
  new_run "/workers/crashed-$round" 5 20
  doctor "/one/crashed-$round" --fix --yes --orphan-after 0s >/tmp/one &
  doctor "/other/crashed-$round" --fix --yes --orphan-after 0s >/tmp/other
  wait $!
  repairs=$(jq -cs 'map([.status, (.repairs | length)]) | sort' /tmp/one /tmp/other)
  [ "$repairs" = '[["healthy",0],["healthy",20]]' ] || fail "two doctors at once gave $repairs"
  each_item_once "/export/crashed-$round" 25
  counters_are "/export/crashed-$round" 25 0
done
echo "nfs, two doctors at once: in each of $round rounds one made all 20 repairs, and the other found none to make"
