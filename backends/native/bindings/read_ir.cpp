#include "read_ir.h"

#include <nanobind/stl/string_view.h>

#include "grammar/members.h"

namespace nb = nanobind;

namespace ost {
namespace {

// Looked up once, and kept for the life of the process.
struct Ir {
  static PyObject* name(const char* text) { return PyUnicode_InternFromString(text); }

  Ir() {
    const nb::module_ module = nb::module_::import_("outlines_structured.grammar.ir");
    for (const char* type : {"Text", "Chars", "Seq", "Alt", "Repeat", "And", "Not", "Ahead", "Behind",
                             "Multiple", "Terminal", "Rule", "Members", "TokenIds"}) {
      types.push_back(nb::object(module.attr(type)).release().ptr());
    }
  }

  std::vector<PyObject*> types;
  PyObject *text = name("text"), *ranges = name("ranges"), *items = name("items"), *item = name("item"),
           *min = name("min"), *max = name("max"), *pattern = name("pattern"), *encoding = name("encoding"),
           *label = name("name"), *distinct = name("distinct"), *body = name("body"), *named = name("named"),
           *others = name("others"), *key = name("key"), *value = name("value"), *required = name("required"),
           *ordered = name("ordered"), *supply = name("supply"), *scope = name("scope"),
           *runs_on = name("runs_on"), *max_tokens = name("max_tokens");
  PyObject* converted = name("converted");
  std::array<PyObject*, 5> punctuation{name("empty"), name("open"), name("colon"), name("comma"),
                                       name("close")};
};

const Ir& ir() {
  static const Ir* instance = nullptr;  // Not a static initialiser, whose lock could deadlock with the GIL.
  if (!instance) instance = new Ir;
  return *instance;
}

// The owner keeps the value alive.
nb::handle field(nb::handle object, PyObject* name) { return nb::getattr(object, name).ptr(); }

std::span<PyObject*> elements(nb::handle sequence) {
  if (!PyList_Check(sequence.ptr()) && !PyTuple_Check(sequence.ptr()))
    throw nb::type_error("expected a list or a tuple");
  return {PySequence_Fast_ITEMS(sequence.ptr()), size_t(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

uint32_t count(nb::handle number) {
  if (number.is_none()) return kUnbounded;
  uint32_t value = 0;
  if (!nb::try_cast(number, value) || value == kUnbounded)
    throw LimitError("a count is negative or above 4,294,967,294");
  return value;
}

IdMap::Key address(PyObject* object) {
  const auto bits = uint64_t(reinterpret_cast<uintptr_t>(object));
  return {Id(bits), Id(bits >> 32)};
}

}  // namespace

bool append_chars(nb::handle text, std::vector<Char>& chars) {
  if (!PyUnicode_Check(text.ptr())) throw nb::type_error("expected a str");
  const int kind = PyUnicode_KIND(text.ptr());
  const void* data = PyUnicode_DATA(text.ptr());
  for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(text.ptr()); ++i) {
    const uint32_t code_point = PyUnicode_READ(kind, data, i);
    if (is_surrogate(code_point)) return false;
    chars.push_back(to_char(code_point));
  }
  return true;
}

Node IrReader::intern_leaf(nb::handle object, Grammar::Kind kind) {
  key_.assign(1, kind);
  if (kind == Grammar::kText) {
    if (!append_chars(field(object, ir().text), key_)) key_.assign(1, Grammar::kAlt);
  } else if (kind == Grammar::kMultiple) {
    key_.insert(key_.end(), {count(object.attr("modulus")), count(object.attr("scale"))});
    if (key_[1] == 0) throw nb::value_error("a modulus must be positive");
  } else {
    std::vector<CharRange> ranges;
    for (PyObject* pair : elements(field(object, ir().ranges))) {
      if (elements(pair).size() != 2) throw nb::type_error("a range is a pair");
      uint32_t first = count(elements(pair)[0]),
               last = std::min<uint32_t>(count(elements(pair)[1]), 0x10FFFF);
      if (is_surrogate(first)) first = 0xE000;
      if (is_surrogate(last)) last = 0xD7FF;
      if (first <= last) ranges.push_back({to_char(first), to_char(last)});
    }
    normalize(ranges);
    for (const CharRange range : ranges) key_.insert(key_.end(), {range.first, range.last});
  }
  return grammar_.nodes.intern(key_);
}

Node IrReader::intern_token_ids(nb::handle object) {
  std::vector<CharRange> ranges;
  for (PyObject* pair : elements(field(object, ir().ranges))) {
    if (elements(pair).size() != 2) throw nb::type_error("a range is a pair");
    ranges.push_back({count(elements(pair)[0]), count(elements(pair)[1])});
    if (ranges.back().last >= kCharCount) throw LimitError("only token ids below 1,112,064 can be named");
    if (ranges.back().first > ranges.back().last) ranges.pop_back();
  }
  normalize(ranges);
  key_.assign(1, Grammar::kChars);
  for (const CharRange range : ranges) key_.insert(key_.end(), {range.first, range.last});
  return grammar_.nodes.intern(key_);
}

void IrReader::list_children(nb::handle object, Grammar::Kind kind) {
  const auto add = [&](nb::handle owner, PyObject* name) { children_.push_back(field(owner, name).ptr()); };
  switch (kind) {
    case Grammar::kSeq:
    case Grammar::kAlt:
    case Grammar::kAnd:
      std::ranges::copy(elements(field(object, ir().items)), std::back_inserter(children_));
      break;
    case Grammar::kTerminal: add(object, ir().pattern); break;
    case Grammar::kRule: add(object, ir().body); break;
    case Grammar::kMembers:
      for (PyObject* name : ir().punctuation) add(object, name);
      for (PyObject* group : {ir().named, ir().others}) {
        for (PyObject* member : elements(field(object, group))) {
          add(member, ir().key);
          add(member, ir().value);
        }
      }
      break;
    default: add(object, ir().item);
  }
}

// See ir.Rule.converted.
Node IrReader::copy_converted(nb::handle rule, nb::list converted) {
  if (converted.size() == 0) {
    auto piece = std::make_unique<Piece>();
    read_piece(nb::make_tuple(rule), *piece);
    converted.append(
        nb::capsule(piece.release(), [](void* kept) noexcept { delete static_cast<Piece*>(kept); }));
  }
  key_.clear();
  static_cast<const Piece*>(nb::cast<nb::capsule>(converted[0]).data())->copy_into(grammar_, key_);
  return Node(key_[0]);
}

// Either finishes the object at once, or opens a frame for it.
void IrReader::enter(PyObject* object) {
  const auto type = std::ranges::find(ir().types, reinterpret_cast<PyObject*>(Py_TYPE(object)));
  if (type == ir().types.end()) throw nb::type_error("expected a node of the grammar representation");
  const auto kind = Grammar::Kind(type - ir().types.begin());
  if (const Node known = known_.find<Node>(address(object)); known != kNone) return done_.push_back(known);
  if (kind > Grammar::kMembers) return done_.push_back(known_.put(address(object), intern_token_ids(object)));
  if (kind == Grammar::kText || kind == Grammar::kChars || kind == Grammar::kMultiple) {
    return done_.push_back(known_.put(address(object), intern_leaf(object, kind)));
  }
  if (kind == Grammar::kRule && !is_piece_) {
    if (const nb::handle converted = field(object, ir().converted); !converted.is_none())
      return done_.push_back(
          known_.put(address(object), copy_converted(object, nb::cast<nb::list>(converted))));
  }
  if (kind == Grammar::kRule)
    known_.put(address(object), grammar_.add_rule(Scope(PyLong_AsLong(field(object, ir().scope).ptr()))));
  frames_.push_back({object, kind, children_.size(), done_.size()});
  list_children(object, kind);
}

Node IrReader::build(const Frame& frame) {
  const nb::handle object = frame.object;
  const auto children = std::span(done_).subspan(frame.first_done);
  if (frame.kind == Grammar::kRule) {
    const Node rule = known_.find<Node>(address(frame.object));
    // The length of a rule is its body's, so that must not be a rule again.
    const bool is_rule = grammar_.kind(children[0]) == Grammar::kRule;
    grammar_.bodies[grammar_.args(rule)[0]] =
        is_rule ? grammar_.nodes.intern({Grammar::kSeq, children[0]}) : children[0];
    return named(rule, object);
  }
  const auto flag = [](nb::handle owner, PyObject* name) {
    return Id(PyObject_IsTrue(field(owner, name).ptr()) > 0);
  };
  key_.assign(1, frame.kind);
  if (frame.kind == Grammar::kMembers) {
    const auto named = elements(field(object, ir().named));
    key_.insert(key_.end(), {0, count(field(object, ir().min)), count(field(object, ir().max)),
                             count(field(object, ir().supply)), Id(named.size())});
    auto child = children.begin() + ir().punctuation.size();
    key_.insert(key_.end(), children.begin(), child);
    std::vector<Id> later;  // The ordered members come first.
    for (PyObject* group : {ir().named, ir().others}) {
      for (PyObject* member : elements(field(object, group))) {
        const bool is_ordered = group == ir().named && flag(member, ir().ordered);
        std::vector<Id>& list = is_ordered ? key_ : later;
        list.insert(list.end(), {child[0], child[1], flag(member, ir().required)});
        key_[1 + Members::kOrderedCount] += is_ordered;
        child += 2;
      }
    }
    append(key_, later);
  } else {
    key_.insert(key_.end(), children.begin(), children.end());
  }
  if (frame.kind == Grammar::kRepeat)
    key_.insert(key_.end(), {count(field(object, ir().min)), count(field(object, ir().max))});
  if (frame.kind != Grammar::kTerminal) return grammar_.nodes.intern(key_);

  key_.insert(key_.end(), {Id(PyLong_AsLong(field(object, ir().encoding).ptr())), flag(object, ir().distinct),
                           flag(object, ir().runs_on), count(field(object, ir().max_tokens))});
  return named(grammar_.nodes.intern(key_), object);
}

Node IrReader::named(Node node, nb::handle object) {
  if (std::string_view name; nb::try_cast(field(object, ir().label), name)) grammar_.names.add(node, name);
  return node;
}

Node IrReader::read(nb::handle root) {
  frames_.clear();
  children_.clear();
  done_.clear();
  for (enter(root.ptr()); !frames_.empty();) {
    const Frame frame = frames_.back();
    if (const size_t next = frame.first_child + done_.size() - frame.first_done; next < children_.size()) {
      enter(children_[next]);
      continue;
    }
    const Node node = known_.put(address(frame.object), build(frame));
    frames_.pop_back();
    children_.resize(frame.first_child);
    done_.resize(frame.first_done);
    done_.push_back(node);
  }
  return done_[0];
}

void IrReader::read_grammar(nb::handle grammar) {
  grammar_.set_start(read(grammar.attr("start")));
  for (nb::handle terminal : grammar.attr("ignore")) grammar_.ignored.push_back(read(terminal));
}

void read_piece(nb::handle roots, Piece& piece) {
  IrReader reader(piece.grammar, true);
  for (PyObject* root : elements(roots)) piece.roots.push_back(reader.read(root));
}

}  // namespace ost
