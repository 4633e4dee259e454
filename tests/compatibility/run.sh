#!/bin/bash
# run.sh RESULTS PREFIX: nothing that a release offered has gone from the portcap under PREFIX.
# run.sh --record PREFIX: adds what is new to the lists. It never takes a line away.
# shellcheck disable=SC2317 # The cases are called through `check`.
set -uo pipefail

HERE=$(realpath "$(dirname "$0")")
readonly HERE RESULTS=$1 PREFIX=$2 EXPORTS=$HERE/../../tools/packaging/exports.lds
# shellcheck source-path=SCRIPTDIR source=../cases.sh
source "$HERE/../cases.sh"
export LC_ALL=C PATH=$PREFIX/bin:$PATH

headers() { (cd "$PREFIX/include" && find portcap -type f); }

# Those for GoogleTest are all inline, and an example uses them.
declarations() {
  headers | grep -v 'test' | sed 's/.*/#include "&"/' |
    clang++-22 -x c++ -std=c++20 -fsyntax-only -I "$PREFIX/include" -Xclang -ast-dump=json \
      -Xclang -ast-dump-filter=portcap - | jq --raw-output --from-file "$HERE/declarations.jq"
}

# A provider defines the one that is left out.
symbols() { declarations | cut -sf2 | c++filt --no-verbose | grep -vx portcap_query_interface | sort -u; }

api() { headers | sed 's/^/header /' && declarations | cut -f1; }

# flags COMMAND...: its options, and those of the commands under it.
flags() {
  local word
  for word in $(portcap "$@" --help | grep -oP '^  (-\w,)?--[-\w,]+' | tr , ' '); do echo "$* $word"; done
  for word in $(portcap "$@" --help | sed -n '/^Subcommands:/,/^$/s/^  \([a-z]*\) .*/\1/p'); do flags "$@" "$word"; done
}

json_keys() { "$HERE/json_keys.sh"; }

keeps() {
  "$1" | sort -u >now
  comm -23 "$HERE/$1.txt" now >gone
  [[ ! -s gone ]] || fail "These were released, and have gone or changed:"$'\n'"$(<gone)"
  comm -13 "$HERE/$1.txt" now >new
  [[ ! -s new ]] || fail "$(<new)"$'\n'"These are new. Run: tests/compatibility/run.sh --record PREFIX"
}

exports_are_the_declared_functions() {
  symbols >declared
  nm --dynamic --defined-only --without-symbol-versions --format=just-symbols "$PREFIX/lib/libportcap.so" |
    c++filt --no-verbose | grep -vx PORTCAP_1 | sort -u | diff declared -
}

samples_open() {
  portcap route 192.0.2.2 --snapshot "$HERE/snapshot_v1.json" --json | jq --exit-status .port
  { portcap doctor --snapshot "$HERE/snapshot_with_facts_v1.json" || :; } | has '1 in RTS on rxe0/1'
  portcap sim --fabric "$HERE/fabric_v1.toml" --host captured -- portcap | has '^rxe0/1 +RoCE'
  portcap matrix --device sim-ib --scenario connect --baseline "$HERE/result_v1.json" --json |
    jq --exit-status .comparison
}

record() {
  local list
  for list in api flags json_keys; do "$list" | sort -u -o "$HERE/$list.txt" - "$HERE/$list.txt"; done
  symbols >declared
  printf '%s\n' '/* Made by tests/compatibility/run.sh --record. */' 'PORTCAP_1 {' '  global: extern "C++" {' \
    "$(sed 's/.*/    "&";/' declared)" '  };' '  local: *;' '};' >"$EXPORTS"
}

if [[ $1 == --record ]]; then
  set -e
  scratch=$(mktemp -d)
  trap 'rm -r "$scratch"' EXIT
  cd "$scratch"
  record
  exit
fi
for list in api flags json_keys; do check "$list" keeps "$list"; done
for name in exports_are_the_declared_functions samples_open; do check "$name" "$name"; done
((failures == 0))
