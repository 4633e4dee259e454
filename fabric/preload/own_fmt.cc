// A copy of what we use of fmt. Its shared library would bring the system's libstdc++ into every
// program, ahead of any newer one that the program loads later.

#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace {

[[gnu::used]] constexpr std::string (*kFormat)(fmt::string_view, fmt::format_args) = fmt::vformat;
[[gnu::used]] constexpr auto kSeparator = fmt::detail::thousands_sep_impl<char>;

}  // namespace
