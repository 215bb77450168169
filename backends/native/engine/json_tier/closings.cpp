#include "json_tier/closings.h"

#include <charconv>

namespace ost::tier {
namespace {

// The four digits of a \u escape at the start of the text, or kNone.
uint32_t code_unit(std::string_view text) {
  uint32_t unit = 0;
  if (text.size() < 6 || !text.starts_with("\\u")) return kNone;
  return std::from_chars(&text[2], &text[2] + 4, unit, 16).ptr == &text[2] + 4 ? unit : kNone;
}

// The length of the escaped character at the start of the text, or 0.
size_t escape_length(std::string_view text) {
  const auto has_letter = [&](auto escape) { return text.size() > 1 && text[1] == char(escape[0]); };
  if (std::ranges::any_of(kJsonEscapes, has_letter)) return 2;
  const uint32_t unit = code_unit(text);
  if (unit == kNone || !is_surrogate(unit)) return unit == kNone ? 0 : 6;
  const uint32_t low = code_unit(text.substr(6));
  return unit < 0xDC00 && low >= 0xDC00 && is_surrogate(low) ? 12 : 0;
}

}  // namespace

std::string_view append_unescaped(std::string& value, std::string_view text) {
  for (size_t at; (at = text.find('\\')) != text.npos;) {
    value += text.substr(0, at);
    const size_t length = escape_length(text.substr(at));
    if (length == 0) return text.substr(at);
    value += encode_utf8(decode_json_string(std::string(1, '"').append(text.substr(at, length)) + '"'));
    text.remove_prefix(at + length);
  }
  value += text;
  return {};
}

const Closings::List& Closings::find(Leftover leftover, bool opens, std::string_view escape) {
  const Id escape_id =
      escape.empty() ? kNone : escapes_.intern(std::vector<Id>(escape.begin(), escape.end()));
  return lists_[ids_.memo({leftover, opens, escape_id}, [&] {
    lists_.push_back(make(leftover, opens, escape));
    return Id(lists_.size() - 1);
  })];
}

Closings::List Closings::make(Leftover leftover, bool opens, std::string_view escape) {
  struct Visit {
    Id node;
    size_t depth;     // The bytes of the string before the node's label.
    bool is_escaped;  // The label follows a backslash.
  };
  const Trie& trie = splitter_.trie(leftover);
  std::vector<Visit> pending;
  const auto visit_children = [&](Id id, size_t depth, bool is_escaped) {
    if (!trie.below[id].has('"')) return;
    for (Id child = 0; child < trie.nodes[id].child_count; ++child)
      pending.push_back({trie.nodes[id].first_child + child, depth, is_escaped});
  };
  for (Id head : splitter_.heads(leftover)) {
    if (!opens) pending.push_back({head, escape.size(), escape.ends_with('\\')});
    if (opens && trie.label[head] == '"') visit_children(head, 0, false);
  }
  List list{};
  std::vector<Closing> closings;
  for (std::string text(escape), value; !pending.empty(); meter_.charge()) {
    const auto [node, depth, is_escaped] = pending.back();
    pending.pop_back();
    text.resize(depth);
    if (const char label = char(trie.label[node]); label != '"' || is_escaped) {
      text += label;
      visit_children(node, depth + 1, label == '\\' && !is_escaped);
    } else if (value.clear(); append_unescaped(value, text).empty()) {
      closings.push_back({{pool_.copy(value).data(), value.size()}, node});
      if (!value.empty()) list.last_bytes.add(uint8_t(value.back()));
    }
  }
  std::ranges::sort(closings, {}, &Closing::value);
  list.closings = pool_.copy(closings);
  return list;
}

}  // namespace ost::tier
