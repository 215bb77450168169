#include "vocabulary/vocabulary.h"

#include <stdexcept>

#include "util/containers.h"

namespace ost {
namespace {

constexpr unsigned kInvalidBit = 0;

// Patterns single out a few lead bytes (those of the Unicode spaces and line breaks), so those too
// get a bit of their own.
constexpr unsigned digest_bit(unsigned byte) {
  if (byte >= ' ' && byte < 0x7F) return byte;
  constexpr std::array<unsigned, 8> kOwn{'\t', '\n', '\r', 0xC2, 0xE1, 0xE2, 0xE3, 0xEF};
  for (unsigned i = 0; i < kOwn.size(); ++i) {
    if (byte == kOwn[i]) return 1 + i;
  }
  // The other control characters share a bit, and the other lead bytes share the rest below the space.
  constexpr unsigned kControlBit = 1 + kOwn.size(), kFirstLeadBit = kControlBit + 1;
  if (byte < ' ') return kControlBit;
  return byte == 0x7F ? byte : kFirstLeadBit + byte % (' ' - kFirstLeadBit);
}

constexpr std::array<Digest, 256> kDigests = [] {
  std::array<Digest, 256> digests{};
  for (unsigned byte = 0; byte < 256; ++byte) {
    if (is_lead(byte)) digests[byte].words[digest_bit(byte) >> 6] = uint64_t{1} << (digest_bit(byte) & 63);
  }
  return digests;
}();

// `tokens` is a mask, or empty.
void remove(std::vector<Id>& mask, const std::vector<Id>& tokens) {
  std::ranges::transform(tokens, mask, mask.begin(), [](Id out, Id word) { return word & ~out; });
}

struct Keyed {
  uint64_t prefix;
  Trie::Entry entry;
};

// Sorts by the first bytes with a radix sort, and compares strings only among those that tie.
template <class Suffix>
void sort_entries(std::vector<Trie::Entry>& entries, Suffix suffix) {
  std::vector<Keyed> keyed(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::string_view bytes = suffix(entries[i]);
    uint64_t prefix = 0;
    for (size_t at = 0; at < 8; ++at) prefix = prefix << 8 | (at < bytes.size() ? uint8_t(bytes[at]) : 0);
    keyed[i] = {prefix, entries[i]};
  }
  const auto before = [&](const Keyed& a, const Keyed& b) {
    return a.prefix != b.prefix ? a.prefix < b.prefix : suffix(a.entry) < suffix(b.entry);
  };
  const int radix_bytes = entries.size() > 256 ? 4 : 0;
  std::vector<Keyed> other(radix_bytes ? keyed.size() : 0);
  for (int shift = 64 - 8 * radix_bytes; shift < 64; shift += 8, keyed.swap(other)) {
    std::array<uint32_t, 257> starts{};
    for (const Keyed& item : keyed) ++starts[(item.prefix >> shift & 255) + 1];
    for (size_t i = 1; i < starts.size(); ++i) starts[i] += starts[i - 1];
    for (const Keyed& item : keyed) other[starts[item.prefix >> shift & 255]++] = item;
  }
  for (auto run = keyed.begin(); run != keyed.end();) {
    const auto end = std::find_if(run, keyed.end(), [&](const Keyed& item) {
      return radix_bytes && item.prefix >> 32 != run->prefix >> 32;
    });
    std::sort(run, end, before);
    run = end;
  }
  std::ranges::transform(keyed, entries.begin(), &Keyed::entry);
}

}  // namespace

Digest digest_touching(const ByteSet& bytes) {
  Digest digest;
  bytes.for_each([&](unsigned byte) { digest |= kDigests[byte]; });
  return digest;
}

Digest digest_within(const ByteSet& bytes) {
  Digest others = digest_touching(~bytes);
  others.add(kInvalidBit);
  return ~others;
}

Trie::Trie(const Vocabulary& vocabulary, std::vector<Entry> unsorted) : entries(std::move(unsorted)) {
  const auto suffix = [&](Entry entry) { return vocabulary.bytes(entry.token).substr(entry.skipped); };
  sort_entries(entries, suffix);
  std::vector<std::string_view> texts(entries.size());
  size_t node_count = 1;
  for (size_t i = 0; i < entries.size(); ++i) {
    texts[i] = suffix(entries[i]);
    node_count +=
        i == 0 ? texts[i].size() : texts[i].end() - std::ranges::mismatch(texts[i], texts[i - 1]).in1;
  }
  nodes.reserve(node_count);
  label.reserve(node_count);
  below.resize(node_count);
  nodes.push_back({.entry_end = uint32_t(entries.size())});
  label.push_back(0);
  for (std::vector<Id> pending{0}; !pending.empty();) {
    const Id id = pending.back();
    pending.pop_back();
    Node& node = nodes[id];
    uint32_t at = node.first_entry;
    for (; at < node.entry_end && texts[at].size() == node.depth; ++at) {
      if (count_chars(texts[at]) == kNone) below[id].add(kInvalidBit);
    }
    node.own_end = at;
    node.first_child = Id(nodes.size());
    for (; at < node.entry_end; ++node.child_count) {
      const uint32_t first = at;
      const char byte = texts[at][node.depth];
      while (at < node.entry_end && texts[at][node.depth] == byte) ++at;
      nodes.push_back({.first_entry = first, .entry_end = at, .depth = node.depth + 1});
      label.push_back(uint8_t(byte));
    }
    for (Id child = node.first_child + node.child_count; child-- > node.first_child;)
      pending.push_back(child);
  }
  for (size_t id = nodes.size(); id-- > 0;) {
    for (Id child = nodes[id].first_child, end = child + nodes[id].child_count; child < end; ++child) {
      const int chars = std::min(nodes[child].chars_below + !is_continuation(label[child]), UINT16_MAX);
      nodes[id].chars_below = std::max(nodes[id].chars_below, uint16_t(chars));
      below[id] |= below[child];
      below[id] |= kDigests[label[child]];
    }
  }
}

size_t Trie::bytes() const { return bytes_of(entries) + bytes_of(nodes) + bytes_of(label) + bytes_of(below); }

Vocabulary::Vocabulary(std::string bytes, std::vector<uint32_t> ends, std::vector<Token> eos, uint32_t size)
    : bytes_(std::move(bytes)), starts_(std::move(ends)), eos_(std::move(eos)), size_(size) {
  starts_.resize(std::min<size_t>(starts_.size(), size_));
  starts_.insert(starts_.begin(), 0);
  if (eos_.empty() || std::ranges::any_of(eos_, [&](Token token) { return token >= size_; })) {
    throw std::invalid_argument("an end-of-sequence id is missing or outside the vocabulary");
  }
  std::vector<Trie::Entry> entries;
  entries.reserve(starts_.size());

  const auto add = [&](std::vector<Id>& mask, Token token) {
    if (mask.empty()) mask.resize(mask_words());
    set_bit(mask.data(), token);
  };
  valid_.resize(mask_words());
  for (Token token{0}; token + 1 < starts_.size(); token = Token(token + 1)) {
    const std::string_view text = this->bytes(token);
    if (!is_text(token)) continue;
    entries.push_back({token, 0});
    reach_ = std::max(reach_, uint32_t(text.size()));
    const uint32_t length = count_chars(text);
    if (length == kNone) continue;
    if (length >= by_length_.size()) by_length_.resize(length + 1);
    by_length_[length].push_back(token);
    set_bit(valid_.data(), token);
    for (const uint8_t byte : text) {
      if (!is_continuation(byte)) add(with_[256 + byte], token);
    }
    if (uint8_t(text[0]) < beginning_with_.size()) add(beginning_with_[uint8_t(text[0])], token);
    if (text.find(text[0], 1) != text.npos) add(repeats_first_, token);
  }
  for (size_t node = with_.size() - 1; node > 1; --node) {
    if (with_[node].empty()) continue;
    with_[node / 2].resize(mask_words());
    std::ranges::transform(with_[node / 2], with_[node], with_[node / 2].begin(), std::bit_or{});
  }
  trie_ = std::make_unique<Trie>(*this, std::move(entries));
  find_alphabet();
}

// A character can be written if a token holds it whole, or if its bytes come loose.
void Vocabulary::find_alphabet() {
  ByteSet loose, needed;
  needed.add(0, 0xBF);
  needed.add(0xC2, 0xF4);
  for (const Trie::Entry entry : trie_->entries) {
    if (bytes(entry.token).size() == 1) loose.add(uint8_t(bytes(entry.token)[0]));
  }
  if ((loose & needed) == needed) return;

  std::vector<CharRange> ranges;
  std::vector<bool> seen(kCharCount);
  for (const Trie::Entry entry : trie_->entries) {
    const std::string text(bytes(entry.token));
    if (count_chars(text + ' ') == kNone) {
      for (const uint8_t byte : text) loose.add(byte);
      continue;
    }
    for (Char c : decode_utf8(text)) {
      if (!seen[c]) ranges.push_back({c, c});
      seen[c] = true;
    }
  }
  const bool every_continuation = loose.words[2] == ~uint64_t{0};
  loose.for_each([&](unsigned lead) {
    if (!is_lead(lead)) return;
    if (every_continuation) return ranges.push_back(chars_of_lead(lead));
    for (Char c = chars_of_lead(lead).first; c <= chars_of_lead(lead).last; ++c) {
      if (std::ranges::all_of(encode_utf8({&c, 1}), [&](uint8_t byte) { return loose.has(byte); })) {
        ranges.push_back({c, c});
      }
    }
  });
  normalize(ranges);
  alphabet_.ranges = std::move(ranges);
}

std::vector<Id> Vocabulary::made_of(const ByteSet& leads) const {
  std::vector<Id> mask = valid_;
  std::array<bool, 512> is_out;  // Whether none of the bytes under a node of `with_` that occur is allowed.
  for (size_t node = with_.size() - 1; node > 0; --node) {
    is_out[node] = node >= 256 ? with_[node].empty() || !leads.has(node - 256)
                               : is_out[2 * node] && is_out[2 * node + 1];
  }
  for (size_t node = 1; node < with_.size(); ++node) {
    if (is_out[node] && (node == 1 || !is_out[node / 2])) remove(mask, with_[node]);
  }
  return mask;
}

std::vector<Id> Vocabulary::beginning_with(uint8_t byte, bool only_there) const {
  std::vector<Id> mask = beginning_with_[byte];
  mask.resize(mask_words());
  if (only_there) remove(mask, repeats_first_);
  return mask;
}

std::vector<Id> Vocabulary::no_longer_than(uint32_t count) const {
  std::vector<Id> mask = valid_;
  for (size_t length = size_t(count) + 1; length < by_length_.size(); ++length) {
    for (Token token : by_length_[length]) clear_bit(mask.data(), token);
  }
  return mask;
}

}  // namespace ost
