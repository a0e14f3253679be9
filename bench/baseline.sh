#!/usr/bin/env bash
# baseline.sh RUN: the doctor's checks of an idle run in bash and jq, with no process for each file.
# It prints a line for each fault, and exits 1 if there is one.
set -euo pipefail
shopt -s nullglob
cd "$1"
faults=0
fault() { echo "$1"; faults=1; }
names() { [ ! -d "$1" ] || find "$1" -mindepth 1 -maxdepth 1 -name "$2" ! -name '.*' -printf '%f\n'; }
ids() { sed -E 's/(__|\.).*//' | LC_ALL=C sort; }
lines() { if [ -z "$1" ]; then echo 0; else wc -l <<<"$1"; fi; }

[ -z "$(find state.json.lock.d topics/.claim.lock.d -maxdepth 0 -mmin +0.5 2>/dev/null)" ] || fault "stale lock"
[ -z "$(find topics/in-progress -name '*.md' -mmin +30 2>/dev/null)" ] || fault "orphan"

pending=$(names topics/pending '*.md' | ids)
working=$(names topics/in-progress '*.md' | ids)
finished=$(names topics/done '*.md' | ids)
failed=$(names topics/failed '*.md' | ids)
findings=$(names findings '*.md' | ids)
all=$(printf '%s\n' "$pending" "$working" "$finished" "$failed" | sed '/^$/d' | LC_ALL=C sort)

verdicts=$(find validation/findings -name '*.json' -exec cat {} + | jq -r '"\(.topic_id) \(.verdict)"' | LC_ALL=C sort)
passed=$(LC_ALL=C comm -23 <(sed -n 's/ PASS$//p' <<<"$verdicts") <(printf '%s\n' "$pending" "$working" "$failed" | LC_ALL=C sort) | wc -l)
[ -z "$(LC_ALL=C comm -23 <(echo "$findings") <(cut -d' ' -f1 <<<"$verdicts"))" ] || fault "finding without a verdict"
[ -z "$(LC_ALL=C comm -23 <(echo "$finished") <(echo "$findings"))" ] || fault "done without a finding"
[ -z "$(uniq -d <<<"$all")" ] || fault "topic in two places"
[ -z "$(find topics/pending -maxdepth 1 -type l)" ] || fault "symlink in the queue"
[ -z "$all" ] || [ -f state/schemas.json ] || fault "no schemas"

while read -r kind value; do
  [[ $kind = report && -f $value ]] || fault "$kind $value"
done < <(jq -r --slurpfile manifest state/manifest.json \
  --argjson truth "[$(lines "$all"), $(lines "$finished"), $(lines "$failed"), $(lines "$pending"), $(lines "$working"), $passed]" '
  ((["run", "current_step", "status", "counters", "ultra_gates"] - keys)[] | "missing \(.)"),
  (.counters | [.topics_total, .topics_done, .topics_failed, .topics_pending, .topics_in_progress, .findings_passed]
    | (select(. != $truth) | "drift"), (select(.[0] != (.[1:5] | add)) | "broken sum")),
  (select($manifest[0].topic_count > $truth[0]) | "lost topics"),
  (.ultra_gates[] | select(.verdict == "PASS") | "report \(.report)")' state.json)

[ "$(grep -cE '^## (enumerate|sample_schema|execute_query|resolve_refs|citation_anchor|forbidden_fields)' connector.md)" = 6 ] || fault "connector"
while read -r name; do
  [ -n "${!name:-}" ] || fault "$name is unset"
done < <(grep -oE '\$\{?[A-Z][A-Z0-9_]+' connector.md | tr -d '{$' | sort -u)
df --output=pcent,ipcent . | awk 'NR == 2 { exit ($1 + 0 > 95 || $2 + 0 > 95) }' || fault "disk"
exit "$faults"
