#pragma once

#include <bitset>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace portcap::decode {

// A line as words and numbers. Case, colour and punctuation are dropped, as programs differ most in
// those: "RDMA_CM_EVENT_REJECTED (status=-111)" is "rdma cm event rejected status -111". A phrase
// is given in that form, and matches whole words.
class Tokens {
 public:
  explicit Tokens(std::string_view line);

  // Without the spaces around it.
  std::string_view text() const;

  bool Has(std::string_view phrase) const { return Find(phrase) != std::string::npos; }
  bool HasAny(std::initializer_list<std::string_view> phrases) const;
  bool StartsWith(std::string_view phrase) const { return Find(phrase) == 0; }

  // What follows the phrase's first occurrence.
  std::optional<Tokens> After(std::string_view phrase) const;
  std::optional<Tokens> AfterFirstWord() const;

  // The words, but with those that underscores join left joined: "call", "to", "ibv_reg_mr".
  std::vector<std::string_view> Names() const;

  // The first word, if it is a number. 4294967277 is -19, as a signed status printed unsigned.
  std::optional<int> LeadingNumber() const;
  std::optional<int> FirstNumber() const;

  // The number straight after one of these phrases, trying them in turn.
  std::optional<int> NumberAfter(std::initializer_list<std::string_view> phrases) const;

  // Negative. From a name such as ENODEV, or a text such as "No such device".
  std::optional<int> NamedErrno() const;

 private:
  Tokens() = default;

  // The place of the space before it.
  std::size_t Find(std::string_view phrase, std::size_t from = 0) const;

  std::string words_ = " ";  // A space stands on each side of every word.
  std::string names_ = " ";  // The same, with the underscores.

  // A line is asked for hundreds of phrases. A clear bit rules one out without a search.
  std::bitset<1024> openings_;
};

}  // namespace portcap::decode
