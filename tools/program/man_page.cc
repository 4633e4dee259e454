#include <fmt/core.h>

#include "portcap/base/text.h"
#include "portcap/tools/program/syntax.h"

namespace portcap::cli {
namespace {

constexpr std::string_view kOpening = R"(.TH PORTCAP 1 2026-12-26 "{}"
.SH NAME
portcap \- ask RDMA ports, and test without them
.SH SYNOPSIS
.B portcap
[\fICOMMAND\fR] [\fIOPTION\fR...]
.SH DESCRIPTION
{}
{}.SH COMMANDS
)";

constexpr std::string_view kClosing = R"(.SH ENVIRONMENT
.TP
.B PORTCAP_HOST
Which host of a fabric to be, under \fBportcap sim\fR or with \fB\-\-fabric\fR.
.TP
.B PORTCAP_PING_TOKEN
The secret that the two ends of \fBportcap ping \-\-manual\fR share, in place of the token file.
.TP
.B NO_COLOR
Turns colour off.
.SH FILES
.TP
.I \(ti/.cache/portcap
The kernels that \fBportcap matrix\fR has prepared.
.TP
.I \(ti/.config/portcap/ping\-token
The token file, by which \fBportcap ping \-\-manual\fR knows its user's clients.
.SH SEE ALSO
.BR rdma (8),
.BR rdma_cm (7),
.BR ibv_devinfo (1),
and the manual in share/doc/portcap.
)";

// So that it prints as it is, and can be pasted into a shell.
std::string Roff(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '.' && (escaped.empty() || escaped.back() == '\n')) escaped += "\\&";
    escaped += c == '\\'   ? "\\e"
               : c == '-'  ? "\\-"
               : c == '\'' ? "\\(aq"
               : c == '`'  ? "\\(ga"
               : c == '~'  ? "\\(ti"
                           : std::string(1, c);
  }
  return escaped;
}

std::string Verbatim(std::string_view text) {
  return fmt::format(".PP\n.nf\n{}\n.fi\n", Roff(text));
}

std::string Usage(const Syntax& command, const std::string& name) {
  std::string usage = name + " [OPTION...]";
  for (const Syntax::Option& option : command.options) {
    if (!option.names.empty()) continue;
    const std::string word = option.value + (option.repeats ? "..." : "");
    usage += option.required ? " " + word : " [" + word + "]";
  }
  return usage;
}

std::string Section(const Syntax& command, const std::string& above) {
  const std::string name = above + " " + command.name;
  std::string text =
      fmt::format(".SS {}\n{}.\n", Roff(Usage(command, name)), Roff(command.summary));
  for (const Syntax::Option& option : command.options) {
    const std::string names = Join(option.names, ", ");
    if (names.ends_with("--help") || names == "--json") continue;
    text +=
        fmt::format(".TP\n\\fB{}\\fI{}\\fR\n{}.\n", Roff(names),
                    Roff(names.empty() || option.value.empty() ? option.value : " " + option.value),
                    Roff(option.help));
  }
  text += Verbatim(command.examples);
  for (const Syntax& below : command.commands) text += Section(below, name);
  return text;
}

}  // namespace

std::string ManPage(const Syntax& program, const std::string& version) {
  std::string page =
      fmt::format(kOpening, Roff(version), Roff(program.summary), Verbatim(program.examples));
  for (const Syntax& command : program.commands) page += Section(command, program.name);
  return page.append(kClosing);
}

}  // namespace portcap::cli
