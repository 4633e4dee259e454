#!/bin/bash
# run.sh RESULTS PREFIX [--full]: each block of the README and the manual, with the portcap under
# PREFIX. docs/contributing.md says how a block is marked. PAGES, such as "sim.md README.md",
# limits the run to those pages.
# shellcheck disable=SC2317 # The cases are called through `check`.
set -uo pipefail

HERE=$(realpath "$(dirname "$0")")
readonly HERE CHECKOUT=${HERE%/tests/docs} RESULTS=$1 PREFIX=$2 FULL=${3:-}
# shellcheck source-path=SCRIPTDIR source=../cases.sh
source "$CHECKOUT/tests/cases.sh"
export PATH=$HERE/stand_ins:$PREFIX/bin:$PATH PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig
export CMAKE_PREFIX_PATH=$PREFIX PORTCAP_PREFIX=$PREFIX SLURM_NODELIST='node[6-7]'
export PORTCAP_PING_TOKEN=docs # Or ping would make a token file in the user's home.
TUTORIALS=$(mktemp -d)
readonly TUTORIALS
trap 'rm -rf "$TUTORIALS"' EXIT

# The files that the pages speak of.
furnish() {
  cp -r "$PREFIX/share/doc/portcap/examples" .
  block "$CHECKOUT/docs/fabric-files.md" "$(grep -nm1 '^```toml' "$CHECKOUT/docs/fabric-files.md" | cut -d: -f1)" >lan.toml
  echo 'cma event RDMA_CM_EVENT_REJECTED, error 8' >job.log
  cat >my_test <<'END'
#!/bin/sh
rping -s -C 1 -a "$PORTCAP_SERVER_ADDRESS" &
until rping -c -C 1 -a "$PORTCAP_SERVER_ADDRESS"; do sleep 0.1; done
END
  printf '#!/bin/sh\nprintenv NCCL_IB_HCA\n' >train
  chmod +x my_test train
}

# enter PAGE: a block starts in a fresh directory, but the blocks of a tutorial share one.
enter() {
  if [[ ${1##*/} == tutorial-* ]]; then
    mkdir -p "$TUTORIALS/${1##*/}"
    cd "$TUTORIALS/${1##*/}" || return
  fi
  [[ -e examples ]] || furnish
}

# block PAGE LINE: the text of the one that opens there.
block() { sed -n "$(($2 + 1)),\$ { /^\`\`\`/q; p }" "$1"; }

# run PAGE SCRIPT: on node6, unless it names a world of its own. Its output goes to `shown`.
run() {
  local status=0
  if grep -Eq 'portcap (sim|matrix|demo)|--fabric' <<<"$2"; then
    timeout 10m bash -c "$2" >shown 2>&1 || status=$?
  else
    timeout 2m portcap sim --fabric "$HERE/cluster.toml" -- "$HERE/on_node6.sh" "${1##*/}" "$2" >shown 2>&1 ||
      status=$?
    sed -i '/^portcap sim: traffic: /d' shown # That line is not the page's.
  fi
  return $status
}

commands() {
  enter "$1"
  run "$1" "set -eo pipefail"$'\n'"$2" || fail "status $?: $(cat shown)"
}

# A command starts with "$ ", and goes on while its lines end in a backslash. The other lines are
# what the commands print, with "..." for anything.
session() {
  local wanted whole_command=':more; /\\$/ { N; b more }'
  enter "$1"
  run "$1" "$(sed -n "/^\\$ / { $whole_command; s/^..//p }" <<<"$2")" || :
  wanted=$(sed "/^\\$ / { $whole_command; d }" <<<"$2" |
    sed 's/[][*?\\(]/\\&/g' | sed -z 's/ *\.\.\.\n/*/g; s/\.\.\./*/g')
  # shellcheck disable=SC2053 # It is a pattern.
  [[ $(<shown) == $wanted ]] || fail "it printed:"$'\n'"$(<shown)"
}

# Code is taken from an example, which other tests build and run.
excerpt() {
  local file wanted
  wanted=$(tr -s ' \n' ' ' <<<"$1")
  while read -r file; do
    [[ $(tr -s ' \n' ' ' <"$file") != *"$wanted"* ]] || return 0
  done < <(find "$CHECKOUT/examples" -type f)
  fail "no file under examples/ has these lines"
}

try_block() {
  local page=$1 line=$2 kind=$3 text mark
  text=$(block "$page" "$line")
  mark=$(sed -n "$((line - 1))s/^<!-- \(.*\) -->$/\1/p" "$page")
  [[ $mark != "not run: "* ]] || skip "${mark#not run: }"
  [[ $mark != slow || -n $FULL ]] || skip "it is run by tools/test --full"
  case $kind in
    sh) commands "$page" "$text" ;;
    console) session "$page" "$text" ;;
    c | cpp | cmake | starlark) excerpt "$text" ;;
    json) jq --exit-status .schema <<<"$text" ;;
    toml) portcap --fabric - <<<"$text" ;;
    *) fail "a block of '$kind' cannot be checked; mark it as text, or say why it is not run" ;;
  esac
}

# Each leads to a file, and to a heading if it names one.
links() {
  local link file
  while read -r link; do
    file=${1%/*}/${link%%#*}
    [[ $link != '#'* ]] || file=$1
    [[ -e $file ]] || fail "$link leads nowhere"
    [[ $link != *'#'* ]] ||
      sed -n '/^#/ { s/^#* //; s/[^[:alnum:] _-]//g; s/ /-/g; s/.*/\L&/p }' "$file" | has "^${link#*#}$"
  done < <(grep -oP '\]\(\K[^): ]+(?=\))' "$1")
}

for page in "$CHECKOUT"/README.md "$CHECKOUT"/docs/*.md; do
  [[ -z ${PAGES:-} || " $PAGES " == *" ${page##*/} "* ]] || continue
  check "${page##*/} links" links "$page"
  while read -r line kind; do
    [[ $kind == text ]] || check "${page##*/}:$line" try_block "$page" "$line" "$kind"
  done < <(awk '/^```/ && ++fences % 2 { print NR, substr($0, 4) }' "$page")
done
((failures == 0))
