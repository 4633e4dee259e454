#pragma once

#include <infiniband/verbs.h>

// The real libibverbs calls a driver through a table in the context's private data. A function of
// it that is given one of our objects ends up here, and cannot go on.
namespace portcap::fabric::verbs {

verbs_ex_private* RefusingDriverTable();

// `handler` is told where such a call would return to. If there is none, or it returns, the call
// throws std::logic_error.
void OnDriverTableCall(void (*handler)(const void* return_address));

}  // namespace portcap::fabric::verbs
