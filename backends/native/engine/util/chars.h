// Characters, and how UTF-8 and JSON encode them.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "util/ids.h"

namespace ost {

// A Unicode scalar value, numbered without the gap of the surrogates. So the complement of a set of
// characters needs no special case, and no lone surrogate can be written.
using Char = uint32_t;
using Text = std::vector<Char>;
inline constexpr Char kCharCount = 0x110000 - 0x800;

constexpr bool is_surrogate(uint32_t code_point) { return code_point >= 0xD800 && code_point < 0xE000; }
constexpr Char to_char(uint32_t code_point) { return code_point < 0xD800 ? code_point : code_point - 0x800; }
constexpr uint32_t to_code_point(Char c) { return c < 0xD800 ? c : c + 0x800; }

struct CharRange {
  Char first, last;
  auto operator<=>(const CharRange&) const = default;
};

// Sorts ranges and joins those that touch.
void normalize(std::vector<CharRange>& ranges);

// The characters that a vocabulary can write.
struct Alphabet {
  std::vector<CharRange> ranges{{0, kCharCount - 1}};

  bool is_complete() const { return ranges.size() == 1 && ranges[0] == CharRange{0, kCharCount - 1}; }
  bool has(Char c) const;
  bool has_json_escapes() const;
  std::vector<CharRange> restrict(Ids pairs) const;
};

constexpr bool is_continuation(unsigned byte) { return (byte & 0xC0) == 0x80; }
constexpr bool is_lead(unsigned byte) { return byte < 0x80 || (byte >= 0xC2 && byte <= 0xF4); }
constexpr unsigned continuations(unsigned lead) { return (lead >= 0x80) + (lead >= 0xE0) + (lead >= 0xF0); }
constexpr uint32_t lead_base(unsigned lead) {
  return lead < 0x80 ? lead : (lead & 0x3F >> continuations(lead)) << 6 * continuations(lead);
}

// The characters whose UTF-8 begins with this byte.
constexpr CharRange chars_of_lead(unsigned lead) {
  const uint32_t first = lead == 0xE0 ? 0x800 : lead == 0xF0 ? 0x10000 : lead_base(lead);
  const uint32_t last = lead_base(lead) + (1u << 6 * continuations(lead)) - 1;
  return {to_char(first), to_char(lead == 0xED ? 0xD7FF : std::min<uint32_t>(last, 0x10FFFF))};
}

constexpr unsigned lead_of(Char c) {
  const uint32_t n = to_code_point(c);
  return n < 0x80 ? n : n < 0x800 ? 0xC0 | n >> 6 : n < 0x10000 ? 0xE0 | n >> 12 : 0xF0 | n >> 18;
}

// Where a grammar names a token, the lexer reads a *reference* to it: a byte that UTF-8 never has, and then
// the token's id in continuation bytes.
inline constexpr uint8_t kReferenceLead = 0xFF;
inline constexpr unsigned kReferenceDigits = 4;
std::string reference_to(Id token);

// The letter after a backslash in JSON, and the character that the two stand for. Sorted by letter.
inline constexpr std::array<std::array<uint8_t, 2>, 8> kJsonEscapes{
    {{'"', '"'}, {'/', '/'}, {'\\', '\\'}, {'b', '\b'}, {'f', '\f'}, {'n', '\n'}, {'r', '\r'}, {'t', '\t'}}};

// The number of characters that begin in `bytes`, if those are the start of valid UTF-8, or else kNone.
uint32_t count_chars(std::string_view bytes);

// The letter that escapes a character in JSON, or 0 if it is better written as it is.
char escape_letter(Char c);
void append_utf8(std::string& bytes, Char c);
std::string encode_utf8(Ids text);
// Both take valid input; a JSON string includes its quotes.
Text decode_utf8(std::string_view bytes);
Text decode_json_string(std::string_view bytes);

}  // namespace ost
