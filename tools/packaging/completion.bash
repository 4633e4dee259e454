# shellcheck shell=bash
# Completion for portcap, which knows its own options. Where it offers nothing, bash offers files.
_portcap() {
  # COMP_WORDS is split at colons too, which addresses have.
  local line=${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line != *[[:space:]] ]] || words+=("")
  mapfile -t COMPREPLY < <("${words[0]/#\~\//$HOME/}" --complete "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _portcap portcap portcap-static
