# shellcheck shell=bash
# Test cases for the suites that are shell scripts. Each is a JUnit file in $RESULTS.
# PORTCAP_CASES, a regular expression, picks some by name.

readonly SKIPPED=77
failures=0

# Ends a case, which is then counted as a skip.
skip() { echo "$*" && exit $SKIPPED; }

fail() { echo "$*" >&2 && exit 1; }

as_xml() { tr -cd '[:print:]\n' | sed 's/&/\&amp;/g; s/</\&lt;/g; s/"/\&quot;/g'; }

# check NAME COMMAND...: runs it in an empty directory, until anything in it fails.
check() {
  local place log status verdict=
  [[ $1 =~ ${PORTCAP_CASES:-.} ]] || return 0
  place=$(mktemp -d)
  (
    set -Eeuo pipefail
    trap 'echo "failed with status $?: $BASH_COMMAND" >&2' ERR
    mkdir "$place/work" && cd "$place/work" && "${@:2}"
  ) </dev/null >"$place/log" 2>&1
  status=$?
  log=$(tail -n 60 "$place/log")
  rm -rf "$place"
  if ((status == SKIPPED)); then
    echo "skipped $1: ${log##*$'\n'}"
    verdict="<skipped message=\"$(as_xml <<<"${log##*$'\n'}")\"/>"
  elif ((status != 0)); then
    printf 'FAILED %s\n%s\n' "$1" "$log"
    verdict="<failure>$(as_xml <<<"$log")</failure>"
    ((failures += 1))
  fi
  echo "<testsuite><testcase name=\"$(as_xml <<<"$1")\">$verdict</testcase></testsuite>" \
    >"$RESULTS/${1//[^[:alnum:]]/_}.xml"
}

# has PATTERN: standard input matches it. Unlike grep -q, it reads to the end and shows a miss.
has() {
  local text
  text=$(cat)
  grep -Eq -- "$1" <<<"$text" || fail "no line matches '$1' in:"$'\n'"$text"
}

# isolated COMMAND...: as root, with mounts of its own.
isolated() {
  local user=()
  ((EUID == 0)) || user=(--map-root-user)
  unshare "${user[@]}" --mount true || skip "this machine allows no mount namespace"
  unshare "${user[@]}" --mount "$@"
}
