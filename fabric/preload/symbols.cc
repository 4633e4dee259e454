// The dynamic linker's part: libc's own functions for us, and ours for those who dlopen libibverbs.

#include "portcap/fabric/preload/symbols.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "portcap/fabric/host/directory.h"

namespace portcap::fabric::preload {
namespace {

// What follows `start` in `text`, or null. A sanitizer's strncmp may not be ready yet.
const char* After(const char* start, const char* text) {
  for (; *start != '\0'; ++start, ++text) {
    if (*start != *text) return nullptr;
  }
  return text;
}

template <typename T>
const T* TableOf(const link_map& object, ElfW(Sxword) tag) {
  for (const ElfW(Dyn)* entry = object.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != tag) continue;
    const ElfW(Addr) address = entry->d_un.d_ptr;  // Not every loader relocates it.
    // NOLINTNEXTLINE(performance-no-int-to-ptr): ELF holds addresses as numbers.
    return reinterpret_cast<const T*>(address < object.l_addr ? object.l_addr + address : address);
  }
  return nullptr;
}

// The start of a DT_GNU_HASH table. A Bloom filter, the buckets and the chains follow it.
struct GnuHash {
  std::uint32_t bucket_count;
  std::uint32_t first_symbol;
  std::uint32_t filter_words;
  std::uint32_t filter_shift;

  const std::uint32_t* Buckets() const {
    const auto* filter = reinterpret_cast<const ElfW(Addr)*>(this + 1);
    return reinterpret_cast<const std::uint32_t*>(filter + filter_words);
  }

  // These two give 0 when there are no more symbols that might be the one.
  std::uint32_t First(const char* name) const {
    std::uint32_t hash = 5381;
    for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
    return Buckets()[hash % bucket_count];
  }
  std::uint32_t Next(std::uint32_t symbol) const {
    return (Buckets()[bucket_count + symbol - first_symbol] & 1) != 0 ? 0 : symbol + 1;
  }
};

// The default version of a function that `object` defines, or null.
void* FindIn(const link_map& object, const char* name) {
  constexpr ElfW(Half) kOldVersion = 0x8000;
  const auto* table = TableOf<GnuHash>(object, DT_GNU_HASH);
  const auto* symbols = TableOf<ElfW(Sym)>(object, DT_SYMTAB);
  const auto* names = TableOf<char>(object, DT_STRTAB);
  const auto* versions = TableOf<ElfW(Half)>(object, DT_VERSYM);
  if (table == nullptr || symbols == nullptr || names == nullptr) return nullptr;
  for (std::uint32_t index = table->First(name); index != 0; index = table->Next(index)) {
    const ElfW(Sym)& symbol = symbols[index];
    if (symbol.st_shndx == SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
    if (versions != nullptr && (versions[index] & kOldVersion) != 0) continue;
    const char* rest = After(name, names + symbol.st_name);
    if (rest == nullptr || *rest != '\0') continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): as above.
    return reinterpret_cast<void*>(object.l_addr + symbol.st_value);
  }
  return nullptr;
}

const link_map& OwnObject() {
  const link_map* object = _r_debug.r_map;
  while (object->l_ld != _DYNAMIC) object = object->l_next;
  return *object;
}

bool IsVerb(const char* name) {
  return After("ibv_", name) || After("_ibv_", name) || After("verbs_", name);
}

// Our function of that name, if it is one of libibverbs' that we replace.
void* OwnVerb(const char* name) { return IsVerb(name) ? FindIn(OwnObject(), name) : nullptr; }

// They come before the symbols that are hashed.
std::vector<std::string_view> ImportsOf(const link_map& object) {
  const auto* table = TableOf<GnuHash>(object, DT_GNU_HASH);
  const auto* symbols = TableOf<ElfW(Sym)>(object, DT_SYMTAB);
  const auto* names = TableOf<char>(object, DT_STRTAB);
  if (table == nullptr || symbols == nullptr || names == nullptr) return {};
  std::vector<std::string_view> imports;
  for (const ElfW(Sym) & symbol : std::span(symbols, table->first_symbol)) {
    if (symbol.st_shndx == SHN_UNDEF) imports.emplace_back(names + symbol.st_name);
  }
  return imports;
}

}  // namespace

[[gnu::noinline]] bool IsInLibibverbs(const void* code) {
  Dl_info info{};
  return code != nullptr && dladdr(code, &info) != 0 &&
         std::string_view(info.dli_fname).find("libibverbs") != std::string_view::npos;
}

std::set<std::string_view> VerbsImportedButNotReplaced() {
  const auto marks_driver = [](std::string_view name) {
    return name.starts_with("verbs_register_driver");
  };
  std::set<std::string_view> found;
  for (const link_map* object = _r_debug.r_map; object != nullptr; object = object->l_next) {
    const std::vector<std::string_view> imports = ImportsOf(*object);
    if (std::ranges::any_of(imports, marks_driver)) continue;
    for (const std::string_view name : imports) {
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): ELF ends each with a null.
      if (IsVerb(name.data()) && OwnVerb(name.data()) == nullptr) found.insert(name);
    }
  }
  return found;
}

void* FindHidden(const char* name, std::atomic<void*>& cache) {
  void* function = cache.load(std::memory_order_relaxed);
  if (function != nullptr) return function;
  // The walk ends at libc at the latest, so it never meets an object that can be unloaded.
  for (const link_map* object = &OwnObject(); function == nullptr;) {
    object = object->l_next;
    function = FindIn(*object, name);
  }
  cache.store(function, std::memory_order_relaxed);
  return function;
}

const char* OwnPath() { return OwnObject().l_name; }

}  // namespace portcap::fabric::preload

using namespace portcap::fabric::preload;

extern "C" {

// RTLD_NEXT and RTLD_DEFAULT depend on who calls, so each of these must end in a tail call. The
// BUILD file sees to that in every build mode.
void* dlsym(void* handle, const char* name) noexcept {
  const auto real = PORTCAP_REAL(dlsym);
  void* own = OwnVerb(name);
  if (own != nullptr && IsInLibibverbs(real(handle, name))) return own;
  return real(handle, name);
}

void* dlvsym(void* handle, const char* name, const char* version) noexcept {
  const auto real = PORTCAP_REAL(dlvsym);
  void* own = OwnVerb(name);
  if (own != nullptr && IsInLibibverbs(real(handle, name, version))) return own;
  return real(handle, name, version);
}

void portcap_sim_is_preloaded() {}  // kSimSymbol.

// `portcap sim` sets variables to the same effect. These hold where a script has replaced them.
const char* __asan_default_options() { return portcap::fabric::host::kAsanOptions; }
const char* __tsan_default_suppressions() { return portcap::fabric::host::kTsanSuppressions; }

}  // extern "C"
