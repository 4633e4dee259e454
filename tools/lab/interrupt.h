#pragma once

#include "portcap/base/error.h"

// Turns Ctrl-C, SIGTERM and SIGHUP into something that waits can see, so that a run unwinds through
// its destructors and leaves no guest or scratch file behind.
namespace portcap::lab {

void CatchInterrupts();

bool Interrupted();

// Readable once interrupted. Negative until CatchInterrupts is called.
int InterruptFd();

Error InterruptedError();

// If a signal was caught, dies of it, as the calling shell expects.
void ResumeInterrupt();

}  // namespace portcap::lab
