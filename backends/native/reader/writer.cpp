#include "writer.h"

#include "grammar/members.h"

namespace ost::schema {
namespace {

// A rule's body is written before that of the rule around it, which the analysis of lengths is quickest for.
// So this recurses, through references too.
constexpr uint32_t kDeepestRules = 200;
constexpr size_t kMostNamedConstants = 5, kLongestName = 200;
constexpr size_t kUsualNodes = 160, kMostReserved = 1024;
constexpr uint64_t kConstantWork = 60;

// As Python's `json` spells it when it keeps other characters than ASCII.
void append_quoted(std::string& text, std::string_view value) {
  text += '"';
  for (const char c : value) {
    if (uint8_t(c) >= ' ' && c != '"' && c != '\\') {
      text += c;
    } else if (const char letter = escape_letter(Char(c))) {
      text.append({'\\', letter});
    } else {
      text.append({'\\', 'u', '0', '0', char('0' + c / 16), "0123456789abcdef"[c % 16]});
    }
  }
  text += '"';
}

class Writer {
 public:
  Writer(Skeleton& skeleton, const Spelling& spelling, KeyOrder key_order, Grammar& grammar)
      : skeleton_(skeleton),
        spelling_(spelling),
        key_order_(key_order),
        grammar_(grammar),
        written_(skeleton.size()) {
    // Growing by steps would take a tenth of the time for a small schema.
    const size_t nodes = std::min<size_t>(kUsualNodes + 2 * skeleton.json().size(), kMostReserved);
    grammar.nodes.reserve(nodes, 6 * nodes);
    grammar.bodies.reserve(skeleton.size() + 4);
    stack_.reserve(kUsualNodes);
    spelling.punctuation.copy_into(grammar, stack_);
  }

  void write() { grammar_.set_start(form_symbol(skeleton_.root(), "root")); }

 private:
  struct Written {
    Node form = kNone;
    std::array<Node, kKindCount> shapes{kNone, kNone, kNone, kNone, kNone, kNone};
  };

  Node node(std::initializer_list<Id> key) { return grammar_.nodes.intern(key); }
  // Makes a node of all that was pushed from `start` on.
  Node pop_node(size_t start) {
    const Node made = grammar_.nodes.intern(Ids(stack_).subspan(start));
    stack_.resize(start);
    return made;
  }
  size_t push_kind(Grammar::Kind kind) { return stack_.push_back(kind), stack_.size() - 1; }

  Node text(std::string_view bytes) {
    const size_t start = push_kind(Grammar::kText);
    if (std::ranges::all_of(bytes, [](char c) { return uint8_t(c) < 0x80; })) {
      stack_.insert(stack_.end(), bytes.begin(), bytes.end());
    } else {
      append(stack_, decode_utf8(bytes));
    }
    return pop_node(start);
  }
  Node quoted(std::string_view value) {
    spelt_.clear();
    append_quoted(spelt_, value);
    return text(spelt_);
  }
  Node terminal(Node pattern, Encoding encoding, std::string_view name, bool is_distinct = false) {
    const Node made = node({Grammar::kTerminal, pattern, Id(encoding), is_distinct, false, kUnbounded});
    grammar_.names.add(made, name);
    return made;
  }
  Node characters(uint32_t least, uint32_t most) {
    return node({Grammar::kRepeat, node({Grammar::kChars, 0, kCharCount - 1}), least, most});
  }
  Node copy(const Piece& piece) {
    piece.copy_into(grammar_, stack_);
    const Node root{stack_.back()};
    return stack_.pop_back(), root;
  }
  Node mark(Spelling::Mark mark) const { return Node(stack_[mark]); }

  // `slot` is set before the body is written, which may lead back to it.
  Node rule(Node& slot, std::string_view name, auto write_body) {
    decline_unless(++depth_ <= kDeepestRules);
    const size_t number = grammar_.bodies.size();
    slot = grammar_.add_rule(Scope::kInherited);
    if (name.size() <= kLongestName) grammar_.names.add(slot, name);
    const Node body = write_body();
    grammar_.bodies[number] = body;
    --depth_;
    return slot;
  }

  bool is_constant(Shape shape) const {
    return shape.kind <= kBoolean || (shape.kind == kString && skeleton_[shape.of].constants() != kNone);
  }

  Node form_symbol(SubschemaId id, std::string_view name) {
    const std::span<const Shape> form = skeleton_[id].form;
    Node& slot = written_[id].form;
    if (slot != kNone) return slot;
    if (form.size() == 1) return slot = shape_symbol(form[0], name);
    if (std::ranges::all_of(form, [&](Shape shape) { return is_constant(shape); }))
      return slot = constants(form);
    return rule(slot, id == kAnyValue ? "value" : name, [&] {
      const size_t start = push_kind(Grammar::kAlt);
      std::vector<Shape> strings;  // All that are listed make one terminal.
      for (const Shape shape : form) {
        shape.kind == kString&& is_constant(shape) ? strings.push_back(shape)
                                                   : stack_.push_back(shape_symbol(shape, name));
      }
      if (!strings.empty()) stack_.push_back(constants(strings));
      return pop_node(start);
    });
  }

  Node shape_symbol(Shape shape, std::string_view name) {
    const Subschema& subschema = skeleton_[shape.of];
    if (subschema.use != kNone) return fragment_symbol(*skeleton_.uses()[subschema.use].fragment);
    Node& slot = written_[shape.of].shapes[shape.kind];
    if (slot != kNone) return slot;
    if (is_constant(shape)) return slot = constants({&shape, 1});
    if (shape.of == kAnyValue) name = shape.kind == kArray ? "array" : "object";
    switch (shape.kind) {
      case kNumber: return slot = copy(shape.of == kAnyInteger ? spelling_.integer : spelling_.number);
      case kString: return slot = string(subschema);
      case kArray: return rule(slot, name, [&] { return array_body(subschema, name); });
      default: return rule(slot, name, [&] { return object_body(subschema); });
    }
  }

  Node fragment_symbol(const Fragment& fragment) {
    const auto address = uint64_t(reinterpret_cast<uintptr_t>(&fragment));
    return fragments_.memo({Id(address), Id(address >> 32)}, [&] { return copy(fragment.piece); });
  }

  Node constants(std::span<const Shape> shapes) {
    const size_t start = push_kind(Grammar::kAlt);
    std::string name;
    const auto add = [&](std::string_view spelt) {
      skeleton_.charge(kConstantWork + spelt.size());
      const Node member = text(spelt);
      if (const Ids earlier = Ids(stack_).subspan(start + 1); earlier.size() <= kMostNamedConstants) {
        if (contains(earlier, member)) return;
        name.append(name.empty() ? "" : " or ").append(spelt);
      }
      stack_.push_back(member);
    };
    for (const Shape shape : shapes) {
      if (shape.of == kAnyValue) {
        shape.kind == kNull ? add("null") : (add("true"), add("false"));
        continue;
      }
      skeleton_.for_each_constant(shape, [&](Value value) {
        if (shape.kind != kString) return add(skeleton_.json().source(value));
        spelt_.clear();
        append_quoted(spelt_, skeleton_.json().string(value));
        add(spelt_);
      });
    }
    const size_t count = stack_.size() - start - 1;
    if (count == 1) {
      const Node member{stack_.back()};
      return stack_.resize(start), member;
    }
    if (count > kMostNamedConstants) {
      sort_unique(stack_, start + 1);
      name = "a member of the enum";
    }
    return terminal(pop_node(start), Encoding::kPlain, name);
  }

  Node string(const Subschema& subschema) {
    const char* const name = !subschema.has(kMaxLength)
                                 ? subschema.has(kMinLength) ? "string (minLength)" : "string"
                             : subschema.has(kMinLength) ? "string (maxLength, minLength)"
                                                         : "string (maxLength)";
    const Node pattern = characters(skeleton_.count(subschema, kMinLength, 0),
                                    skeleton_.count(subschema, kMaxLength, kUnbounded));
    return terminal(pattern, Encoding::kJsonString, name);
  }

  Node array_body(const Subschema& subschema, std::string_view name) {
    const uint32_t least = skeleton_.count(subschema, kMinItems, 0),
                   most = skeleton_.count(subschema, kMaxItems, kUnbounded);
    const Node item = form_symbol(subschema.items,
                                  name.ends_with("-item") ? std::string(name) : std::string(name) + "-item");
    const size_t start = push_kind(Grammar::kSeq);
    stack_.insert(stack_.end(), {mark(Spelling::kOpenArray), item});
    if (most > 1) {
      const Node next = node({Grammar::kSeq, mark(Spelling::kComma), item});
      stack_.push_back(node({Grammar::kRepeat, next, least - (least > 0), most - (most != kUnbounded)}));
    }
    stack_.push_back(mark(Spelling::kCloseArray));
    const Node filled = pop_node(start);
    return least > 0 ? filled : node({Grammar::kAlt, mark(Spelling::kEmptyArray), filled});
  }

  // Any key but those of the properties.
  Node other_key(std::span<const Property> properties) {
    Node pattern = characters(0, kUnbounded);
    if (!properties.empty()) {
      const size_t start = push_kind(Grammar::kAlt);
      for (const Property& property : properties) stack_.push_back(text(property.name));
      pattern = node({Grammar::kAnd, pattern, node({Grammar::kNot, pop_node(start)})});
    }
    return terminal(pattern, Encoding::kJsonString, "key", true);
  }

  Node object_body(const Subschema& subschema) {
    const auto is_ordered = [&](const Property& property) {
      return key_order_ == KeyOrder::kSchema || (key_order_ == KeyOrder::kRequired && property.is_required);
    };
    const size_t start = push_kind(Grammar::kMembers);
    stack_.resize(start + 1 + Members::kFieldCount);
    const auto set = [&](Members::Field field, size_t value) { stack_[start + 1 + field] = Id(value); };
    set(Members::kOrderedCount, size_t(std::ranges::count_if(subschema.properties, is_ordered)));
    set(Members::kNamedCount, subschema.properties.size());
    set(Members::kMax, kUnbounded);
    set(Members::kSupply, kUnbounded);
    set(Members::kEmpty, mark(Spelling::kEmptyObject));
    set(Members::kOpen, mark(Spelling::kOpenObject));
    set(Members::kColon, mark(Spelling::kColon));
    set(Members::kComma, mark(Spelling::kComma));
    set(Members::kClose, mark(Spelling::kCloseObject));
    for (const bool ordered : {true, false}) {
      for (const Property& property : subschema.properties) {
        if (is_ordered(property) != ordered) continue;
        const std::array<Id, 3> member{quoted(property.name), form_symbol(property.value, property.name),
                                       property.is_required};
        append(stack_, member);
      }
    }
    if (subschema.others != kNone) {
      const std::array<Id, 3> member{other_key(subschema.properties), form_symbol(subschema.others, "value"),
                                     false};
      append(stack_, member);
    }
    return pop_node(start);
  }

  Skeleton& skeleton_;
  const Spelling& spelling_;
  const KeyOrder key_order_;
  Grammar& grammar_;
  std::vector<Written> written_;  // By subschema.
  IdMap fragments_;
  uint32_t depth_ = 0;
  std::vector<Id> stack_;  // The marks, and then the keys of the nodes that are under way.
  std::string spelt_;      // Scratch.
};

}  // namespace

Grammar write_grammar(Skeleton& skeleton, const Spelling& spelling, KeyOrder key_order) {
  Grammar grammar;
  Writer(skeleton, spelling, key_order, grammar).write();
  return grammar;
}

}  // namespace ost::schema
