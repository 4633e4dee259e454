// env, decode and compare, and files as people give them.

#include <fmt/core.h>

#include "portcap/base/file.h"
#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/tests/cli/run_portcap.h"

namespace portcap {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string Replaced(std::string text, std::string_view from, std::string_view to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

// A line of each in turn, after its label.
std::string Interleaved(const std::vector<std::pair<std::string, std::string>>& senders) {
  std::vector<std::vector<std::string_view>> lines;
  std::size_t most = 0;
  for (const auto& [label, text] : senders)
    most = std::max(most, lines.emplace_back(Split(Trim(text), '\n')).size());
  std::string stream;
  for (std::size_t line = 0; line < most; ++line) {
    for (std::size_t i = 0; i < senders.size(); ++i) {
      if (line < lines[i].size()) stream += fmt::format("{}{}\n", senders[i].first, lines[i][line]);
    }
  }
  return stream;
}

std::string Utf16(std::string_view ascii, bool big_endian = false) {
  std::string bytes = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char c : ascii) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

class AdviceTest : public testing::Test {
 protected:
  std::string Save(const std::string& name, std::string_view text) const {
    Must(ReplaceFile(directory.path() / name, text));
    return directory.path() / name;
  }

  const TemporaryDirectory directory = Must(TemporaryDirectory::Create());
  const std::string a = Portcap({"snapshot", "--fabric", "builtin", "--host", "a"}).output;
  const std::string b = Portcap({"snapshot", "--fabric", "builtin", "--host", "b"}).output;
};

TEST_F(AdviceTest, PortsAreNamedAsPeopleTypeThem) {
  for (const char* name : {"mixed0/2", "mixed0:2", "MIXED0:2", "eth0", "Eth0"}) {
    const Document ports = PortcapJson({name, "--fabric", "builtin"}).at("ports");
    ASSERT_EQ(ports.size(), 1U) << name;
    EXPECT_EQ(ports[0].at("name"), "mixed0/2");
  }
  ExpectFailure({"env", "ucx", "--port", "mixed0/3", "--fabric", "builtin"}, 2, "invalid_argument",
                "mixed0/3");
}

TEST_F(AdviceTest, SettingsStayTextInTheShell) {
  const std::string script = R"sh(p=$PWD/$0; cd "$(dirname "$1")"; export UCX_IB_PKEY=stale
      eval "$("$p" env ucx --to 198.51.100.2 --snapshot "$1")"
      eval $("$p" env libfabric --to 198.51.100.2 --snapshot "$1")
      printf '%s\n' "$UCX_NET_DEVICES" "$FI_VERBS_DEVICE_NAME" "${UCX_IB_PKEY-unset}"; ls)sh";
  for (const std::string name :
       {"$(touch x)", "`touch x`", "';touch x;'", "a\";touch x #", "a\\", "~*&|<>", "-n"}) {
    const std::string quoted = Document(name).dump();
    const ProcessResult run = Shell(script, Save("h.json", Replaced(a, "\"mixed0\"", quoted)));
    EXPECT_EQ(run.output, fmt::format("{0}:2\n{0}\nunset\nh.json\n", name)) << run.errors;
  }
}

TEST_F(AdviceTest, EnvPrintsOnlyAFailureToEvaluateIfThereIsNoPath) {
  const Arguments arguments{"env", "NCCL", "--to", "[2001:db8:1::9]", "--fabric", "builtin"};
  ExpectFailure(arguments, 1, "no_route", "2001:db8:1::9");
  EXPECT_EQ(Portcap(arguments).output, "false\n");
}

TEST_F(AdviceTest, EvalFailsWheneverEnvDoes) {
  const auto eval = [](const char* arguments) {
    return Shell(R"sh(eval "$("$0" env $1)")sh", arguments).status;
  };
  EXPECT_EQ(eval("nccl --fabric builtin"), 0);
  for (const char* bad : {"nccl --fabric builtin --to 10.0.0.1", "nccl --snapshot absent.json",
                          "nccl --no-such-option", "ncl", ""}) {
    EXPECT_EQ(eval(bad), 1) << bad;
  }
}

TEST_F(AdviceTest, EnvSaysWhatTheLibraryWouldPickUnaided) {
  const Document advice =
      PortcapJson({"env", "nccl", "--to", "2001:db8::2", "--fabric", "builtin"});
  ExpectKeys(advice, R"({"set": {"NCCL_IB_GID_INDEX": "5", "NCCL_IB_HCA": "=mixed0:2"}})");
  ExpectKeys(advice.at("unaided").at(2), R"({"port": "mixed0/2", "gid_index": 3})");
  EXPECT_THAT(advice.at("unaided").at(2).at("trouble"),
              HasSubstr("IPv4, and the destination is IPv6"));
}

TEST_F(AdviceTest, PerftestRunsWithItsSettings) {
  struct Case {
    const char* server;
    const char* client;
    const char* shown;
  };
  for (const auto& [server, client, shown] :
       {Case{"192.0.2.129", "192.0.2.130", "-d mixed0 -i 1 --pkey_index=1"},
        Case{"198.51.100.1", "198.51.100.2", "-d mixed0 -i 2 -x 3"}}) {
    const auto side = [](std::string_view peer, std::string_view target) {
      return fmt::format(
          R"sh(eval "$({} env perftest --to {})"; echo "<$PERFTEST_ARGS>"; ib_write_bw -F -n 20 $PERFTEST_ARGS {})sh",
          kProgram, peer, target);
    };
    const ProcessResult run =
        Portcap({"sim", "--server", side(client, ""), "--client", side(server, server)});
    EXPECT_EQ(run.status, 0) << run.errors;
    EXPECT_THAT(run.output,
                AllOf(HasSubstr(fmt::format("<{}>", shown)), testing::ContainsRegex("65536 +20 ")));
  }
}

TEST_F(AdviceTest, DecodesWhatRpingAndPortcapReallyPrint) {
  for (const char* client : {"rping -c -a 198.51.100.2", "$0 ping 198.51.100.2:7471"}) {
    const ProcessResult run =
        Shell(fmt::format(R"("$0" sim -- {} 2>&1 | "$0" decode --json)", client));
    ExpectKeys(Document::parse(run.output).at("decoded").at(0),
               R"({"subject": "REJECTED", "status": 8, "code": "no_listener"})");
  }
}

TEST_F(AdviceTest, DecodesArgumentsAndLogs) {
  ExpectKeys(PortcapJson({"decode", "ADDR_ERROR", "-19"}).at("decoded").at(0),
             R"({"status": -19, "status_name": "ENODEV"})");
  ExpectKeys(PortcapJson({"decode", "REJECTED,", "-ECONNRESET"}).at("decoded").at(0),
             R"({"status": -104})");
  ExpectFailure({"decode", "12", "--trans"}, 2, "invalid_argument", "--trans");
  const std::string log =
      Save("job.log", Utf16("12\r\n\x1b]0;x\a wc status 12\r\nwc status 5\r\nwc status 12\r\n"));
  const Document decoded = PortcapJson({"decode", log}).at("decoded");
  ASSERT_EQ(decoded.size(), 2U);
  ExpectKeys(decoded[0], R"({"status": 12, "count": 2})");
  EXPECT_THAT(Portcap({"decode", log}).output, AllOf(HasSubstr("2 times"), Not(HasSubstr("\x1b"))));
  ExpectFailure({"decode", "all is well"}, 1, "unsupported", "no RDMA error");
  ExpectFailure({"decode"}, 2, "invalid_argument", "nothing to decode");
}

TEST_F(AdviceTest, OneSnapshotIsReadHoweverItCame) {
  const std::string crlf = Replaced(a, "\n", "\r\n");
  const std::string banner =
      "Warning: added 'a'\n  {_} \"motd\n{\"log\": \"}\"}\nLast login: Friday\n";
  const std::string expected = Portcap({"-v", "--snapshot", Save("a", a)}).output;
  ASSERT_THAT(expected, HasSubstr("mixed0/2"));
  for (const std::string& text :
       {Utf16(crlf), Utf16(a, true), "\xef\xbb\xbf" + crlf,
        banner + crlf + "Connection to a closed.\n", Interleaved({{"a.example: ", banner + a}}),
        Interleaved({{" 7: ", crlf}}), Interleaved({{"[pod/a/main] ", a}}),
        Interleaved({{"[1,0]<stdout>:", a}}), Utf16(Interleaved({{"a: ", a}})),
        banner + Document::parse(a).dump()}) {
    const ProcessResult run = Portcap({"-v", "--snapshot", Save("a", text)});
    EXPECT_EQ(run.errors, "");
    EXPECT_TRUE(run.output == expected) << Printable(text.substr(0, 80));
  }
  ExpectFailure({"--snapshot", Save("a", a + b)}, 2, "invalid_file", "holds 2 snapshots");
  ExpectFailure({"--snapshot", Save("a", Utf16(a).substr(0, 2001))}, 2, "invalid_file",
                "cut short");
  ExpectFailure({"--snapshot", Save("a", banner + Replaced(a, "\"schema\":", "schema"))}, 2,
                "invalid_file", "line 7 ");
}

TEST_F(AdviceTest, SeveralSnapshotsAreReadFromOneStream) {
  for (const std::string& text :
       {a + "\xef\xbb\xbf" + b, "[" + a + "," + b + "]", Interleaved({{"a: ", a}, {"b: ", b}}),
        Interleaved({{" 0: ", a}, {" 1: ", a}, {"10: ", b}})}) {
    const ProcessResult run = Shell(R"("$0" compare - --json <"$1")", Save("all", text));
    EXPECT_EQ(run.status, 0) << run.errors;
    ExpectKeys(Document::parse(run.output),
               R"({"hosts": ["a", "b"], "differences": [], "findings": []})");
  }
}

TEST_F(AdviceTest, ACutSnapshotSpoilsNoOtherWhereverItIsCut) {
  for (const std::size_t length : {5, 20, 40, 501, 502, 503, 4000}) {
    const Document result = PortcapJson({"compare", Save("all", a + a.substr(0, length) + b)}, 2);
    ExpectKeys(result, R"({"hosts": ["a", "b"]})");
    EXPECT_THAT(result.at("error").at("cause"),
                HasSubstr("all, snapshot 2: the file is cut short"));
  }
}

TEST_F(AdviceTest, BadFilesAreNamedAndTheRestCompared) {
  Save("a.json", a);
  Save("b.json", b);
  Save("c.json", "");
  Save("d.json", Replaced(b, "\"schema\": 1", "\"schema\": 7"));
  Save("e.txt", "hca_id: mlx5_0\n");
  Save(".hidden", "x");
  const ProcessResult run = Portcap({"compare", directory.path(), "--hosts", "a,b,c"});
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.output, AllOf(HasSubstr("a and b are alike"),
                                HasSubstr("1 host sent nothing that could be read: c")));
  EXPECT_THAT(
      run.errors,
      AllOf(HasSubstr("c.json: the file is empty"), HasSubstr("d.json: the document has schema 7"),
            HasSubstr("e.txt: line 1 is not valid JSON"), Not(HasSubstr("hidden"))));
  ExpectFailure({"compare", directory.path() / "a.json"}, 2, "invalid_argument",
                "only one snapshot");
}

TEST_F(AdviceTest, HostsThatSentNothingAreNamed) {
  const std::string stream =
      Interleaved({{"n1: ", a}, {"n2: ", b}, {"n3: ", "sh: portcap: not found"}});
  const ProcessResult run =
      Portcap({"compare", Save("all", stream), "--hosts-file", Save("hosts", "n[1-4] slots=8\n")});
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.output, HasSubstr("2 hosts sent nothing that could be read: n[3-4]"));
  EXPECT_EQ(run.errors, "ignored n3: sh: portcap: not found\n");
}

TEST_F(AdviceTest, AHostThatSentOnlyAnErrorIsSilentWithoutAListToo) {
  const auto compare = [&](const char* label, const char* text) {
    return Portcap(
        {"compare", Save("all", Interleaved({{"n1: ", a}, {"n2: ", b}, {label, text}}))});
  };
  const ProcessResult run = compare("n10: ", "sh: portcap: not found");
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.output, HasSubstr("1 host sent nothing that could be read: n10"));
  EXPECT_EQ(compare("srun: ", "job 7 queued and waiting for resources").status, 0);
}

TEST_F(AdviceTest, ControlCharactersNeverReachTheTerminal) {
  const auto spoil = [](const std::string& text) {
    Document snapshot = Document::parse(text);
    snapshot["ports"][2]["mtu"] = 256;
    snapshot["ports"][2]["description"] = snapshot["ports"][2]["firmware"] =
        snapshot["ports"][2]["device"] = "\x1b[2J";
    snapshot["ports"][1]["description"] = "\x1b[2J";
    if (snapshot["host"] == "b") snapshot["host"] = "\x1b[2J";
    return snapshot.dump();
  };
  for (const std::string& stream : {a + spoil(a), a + spoil(b), a + b + spoil(b)}) {
    const ProcessResult run = Portcap({"compare", Save("all", stream)});
    EXPECT_THAT(run.output + run.errors, AllOf(HasSubstr("\\x1b[2J"), Not(HasSubstr("\x1b"))));
  }
}

}  // namespace
}  // namespace portcap
