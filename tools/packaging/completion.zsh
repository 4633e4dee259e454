#compdef portcap portcap-static
# portcap knows its own options. Where it offers nothing, offer files.
local -a offers
offers=(${(f)"$(${~words[1]} --complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
if (( $#offers )); then
  compadd -- $offers
else
  _files
fi
