# shellcheck shell=bash
# Sourced by every preparation script: strict mode, progress and failure lines.

set -Eeuo pipefail
shopt -s inherit_errexit
export LC_ALL=C
# Debian keeps depmod and modinfo out of an ordinary user's PATH.
export PATH=$PATH:/usr/sbin:/sbin

# The status of a script that has already said why it stopped.
readonly EXPLAINED=3

say() { printf '%s\n' "$*" >&2; }

# die CAUSE REMEDY
die() {
  say "$1; $2"
  exit "$EXPLAINED"
}

# Callers show only the last line, so even an unforeseen failure must end in one.
explain() {
  local status=$1 command=$2
  ((status != EXPLAINED)) || exit "$EXPLAINED"
  die "${0##*/}: '${command%% *}' failed with status $status" \
    "see the lines above, and check that the disk has 2 GB free"
}
trap 'explain $? "$BASH_COMMAND"' ERR

# sibling SCRIPT [ARG...]: through bash, as the files are unpacked without exec bits.
sibling() { bash "$(dirname "$0")/$1" "${@:2}"; }
