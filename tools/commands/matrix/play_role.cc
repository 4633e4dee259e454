#include "portcap/tools/commands/matrix/play_role.h"

#include <unistd.h>

#include <algorithm>

#include "portcap/base/blocking_io.h"
#include "portcap/base/printable.h"
#include "portcap/tools/commands/matrix/catalog.h"
#include "portcap/tools/commands/matrix/scenarios/context.h"

namespace portcap::matrix {

int PlayRole(std::string_view scenario, std::string_view role) {
  const auto play = [&]() -> Result<void> {
    const auto found = std::ranges::find(BuiltInScenarios(), scenario, &Scenario::name);
    PORTCAP_TRY(Expect(found != BuiltInScenarios().end(), "the scenario exists"));
    const auto function = (role == "server" ? found->server : found->client).function;
    PORTCAP_TRY(Expect(function != nullptr, "the scenario has that role"));
    return function(PORTCAP_TRY(ScenarioContext::FromVariables()));
  };
  const Result<void> played = play();
  if (played) return 0;
  (void)WriteAll(STDOUT_FILENO, fmt::format("{}{}\n", kFailedMark, Printable(played.error().cause)),
                 "the log");
  return 1;
}

}  // namespace portcap::matrix
