#pragma once

namespace portcap::fabric::preload {

// Puts a new program on its host, and does nothing after the first call. That comes before `main`,
// or sooner if another library's constructor, which runs before ours, asks about the host.
void StartOnHost();

}  // namespace portcap::fabric::preload
