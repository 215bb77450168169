#include "json_tier/survey.h"

namespace ost::tier {
namespace {

// A grammar with no other sign of JSON is worth the tier from this many strings in an enum on.
constexpr size_t kLongEnum = 16;

bool is_delimiter(Char c) { return c < 0x80 && contains(kDelimiters, char(c)); }

}  // namespace

Survey::Survey(const Grammar& grammar) : grammar_(grammar) {
  facts_.reserve(grammar.nodes.size());
  grammar.for_each([&](Node node) {
    const Grammar::Kind kind = grammar.kind(node);
    const auto is_text = [&](Node item) { return grammar.kind(item) == Grammar::kText; };
    const auto is_quoted = [&](Node text) {
      return !grammar.args(text).empty() && grammar.args(text)[0] == '"';
    };
    const IdList<Node> children = grammar.children(node);
    const bool is_choice =
        kind == Grammar::kAlt && !children.empty() && std::ranges::all_of(children, is_text);
    facts_.push_back({find_content(node), find_delimiter(node), kind == Grammar::kText || is_choice});
    ++counts_[kind];
    sizes_[kind] += grammar.nodes[node].size();
    has_json_ = has_json_ || kind == Grammar::kMembers ||
                (kind == Grammar::kTerminal && grammar.encoding(node) == Encoding::kJsonString) ||
                (is_choice && children.size() >= kLongEnum && std::ranges::all_of(children, is_quoted));
  });
}

Content Survey::find_content(Node node) const {
  Content content;
  if (grammar_.kind(node) >= Grammar::kTerminal) return content;
  const IdList<Node> children = grammar_.children(node);
  content.add(Id(children.size()), grammar_.kind(node));
  for (Node child : children) content.add(facts_[child].content);
  return content.add(grammar_.args(node).subspan(children.size()));
}

bool Survey::find_delimiter(Node node) const {
  const Ids args = grammar_.args(node);
  const auto begins_so = [&](Node child) { return begins_with_delimiter(child); };
  switch (grammar_.kind(node)) {
    case Grammar::kText: return args.empty() || is_delimiter(args[0]);
    case Grammar::kChars:
      for (size_t i = 0; i < args.size(); i += 2) {
        for (Char c = args[i]; c <= args[i + 1]; ++c) {
          if (!is_delimiter(c)) return false;
        }
      }
      return true;
    case Grammar::kSeq:
      for (Node item : grammar_.children(node)) {
        if (!begins_so(item)) return false;
        if (grammar_.length(item) > 0) break;
      }
      return true;
    case Grammar::kAlt:
    case Grammar::kRepeat: return std::ranges::all_of(grammar_.children(node), begins_so);
    case Grammar::kTerminal:
      return grammar_.encoding(node) == Encoding::kPlain && begins_so(grammar_.child(node));
    default: return false;
  }
}

bool is_plain_string(std::string_view text) {
  const auto is_plain = [](uint8_t byte) { return byte >= ' ' && byte != '"' && byte != '\\'; };
  return text.size() >= 2 && text.front() == '"' && text.back() == '"' &&
         std::ranges::all_of(text.substr(1, text.size() - 2), is_plain);
}

}  // namespace ost::tier
