// A copy of what we use of fmt, for what must not load the shared libstdc++: fmt's own library
// would bring that in.

#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace {

[[gnu::used]] constexpr std::string (*kFormat)(fmt::string_view, fmt::format_args) = fmt::vformat;
[[gnu::used]] constexpr auto kSeparator = fmt::detail::thousands_sep_impl<char>;
[[gnu::used]] constexpr auto kThrow = fmt::detail::throw_format_error;
[[gnu::used]] constexpr bool (*kIsPrintable)(std::uint32_t) = fmt::detail::is_printable;

}  // namespace
