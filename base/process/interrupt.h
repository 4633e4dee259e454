#pragma once

#include "portcap/base/clock.h"
#include "portcap/base/error.h"

// Turns Ctrl-C, SIGTERM and SIGHUP into something that waits can see, so that a run unwinds through
// its destructors and leaves no guest or scratch file behind.
namespace portcap {

void CatchInterrupts();

// Interrupts once that time has passed. Call CatchInterrupts first.
void InterruptAfter(Duration limit);

bool Interrupted();

// Whether the interrupt is that of InterruptAfter.
bool OutOfTime();

// Readable once interrupted. Negative until CatchInterrupts is called.
int InterruptFd();

Error InterruptedError();

// If someone sent a signal, dies of it, as the calling shell expects.
void ResumeInterrupt();

}  // namespace portcap
