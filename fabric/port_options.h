#pragma once

namespace portcap::fabric {

// Where real devices' verbs differ, and the table does not say.
struct PortOptions {
  bool xrc = true;  // Needs the InfiniBand transport as well.

  // On iWARP, the sink of an RDMA READ may lack remote write access, as on siw.
  bool lax_read_sink = false;

  bool operator==(const PortOptions&) const = default;
};

}  // namespace portcap::fabric
