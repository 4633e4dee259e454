// What we use of fmt, compiled in. Debian has only its shared library, which a static program
// cannot link, and which would bring the shared libstdc++ into every program under `portcap sim`.

#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace {

[[gnu::used]] constexpr std::string (*kFormat)(fmt::string_view, fmt::format_args) = fmt::vformat;
[[gnu::used]] constexpr void (*kPrint)(fmt::string_view, fmt::format_args) = fmt::vprint;
[[gnu::used]] constexpr void (*kPrintTo)(std::FILE*, fmt::string_view,
                                         fmt::format_args) = fmt::vprint;
[[gnu::used]] constexpr auto kSeparator = fmt::detail::thousands_sep_impl<char>;
[[gnu::used]] constexpr auto kThrow = fmt::detail::throw_format_error;
[[gnu::used]] constexpr bool (*kIsPrintable)(std::uint32_t) = fmt::detail::is_printable;

}  // namespace
