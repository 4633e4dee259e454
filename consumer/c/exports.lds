{
  global: portcap_*;
  local: *;
};
