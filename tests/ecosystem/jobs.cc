#include "portcap/tests/ecosystem/jobs.h"

#include <fmt/core.h>

#include "portcap/base/environment.h"

namespace portcap::sim {
namespace {

ProcessResult RunJob(const Job& job, Words options, const std::string& prelude, Packager packager) {
  if (job.server.empty()) {
    options.insert(options.end(), {"--", "bash", "-c", prelude + job.script});
  } else {
    options.insert(options.end(), {"--server", job.server, "--client", prelude + job.script});
  }
  return (job.without_namespaces ? SimWithoutNamespaces : Sim)(options, EnvironmentOf(packager));
}

}  // namespace

void ExpectToNeedTheWire(const Job& job, const std::string& protocol, Packager packager) {
  const std::string fabric = fmt::format("{}:{}", protocol, job.hosts);
  const auto start = std::chrono::steady_clock::now();
  const ProcessResult passed = RunJob(job, {"--fabric", fabric, "--require-attach"}, "", packager);
  const auto taken = std::chrono::steady_clock::now() - start;
  ASSERT_THAT(passed, Ends(0, job.last_words));
  EXPECT_THAT(passed.errors, testing::Not(testing::HasSubstr("findings")));

  // Some of these programs try for ever. The CM's messages are short, and still get through. So
  // does TCP, since the loss is not quite certain.
  const auto limit = std::chrono::ceil<std::chrono::milliseconds>(2 * taken).count() + 500;
  const ProcessResult control =
      RunJob(job, {"--fabric", fabric, "--run-timeout", fmt::format("{}ms", limit)},
             "portcap sim ctl loss rail0 0.999999999 --larger-than 900 || exit 0\n", packager);
  EXPECT_NE(control.status, 0);
  EXPECT_THAT(control.output, testing::Not(testing::HasSubstr(job.last_words)));
}

std::string OverTcp(const std::string& server, const std::string& client, const std::string& host) {
  return fmt::format(R"({} & server=$!
      until ss -Hltnp | grep -q "pid=$server,"; do kill -0 $server || exit; sleep 0.02; done
      PORTCAP_HOST={} {} $PORTCAP_SERVER_ADDRESS && wait $server)",
                     server, host, client);
}

bool IsFullRun() { return !GetEnv("PORTCAP_SLOW").empty(); }

}  // namespace portcap::sim
