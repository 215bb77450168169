// The Python face of the schema reader in ../reader, and its memory of what Python has answered.
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "../reader/writer.h"
#include "module.h"
#include "read_ir.h"

namespace nb = nanobind;

namespace ost {
namespace {

struct PythonFragment : schema::Fragment {
  nb::object notes;
};

// Reads the schemas that have the same options. It holds the GIL, but for the time in which `answers` runs or
// the engine compiles. Another thread may use it meanwhile, so no iterator lives across those.
class SchemaReader final : schema::FullReader {
 public:
  // `answers` is a skeletons.Answers.
  SchemaReader(std::shared_ptr<Engine> engine, nb::object answers, int key_order, uint64_t nesting)
      : engine_(std::move(engine)),
        answers_(std::move(answers)),
        key_order_(schema::KeyOrder(key_order)),
        nesting_(nesting) {
    const nb::object pieces = answers_.attr("spelling")();
    read_piece(pieces[0], spelling_.punctuation);
    read_piece(pieces[1], spelling_.number);
    read_piece(pieces[2], spelling_.integer);
  }

  // The grammar, and each place that has notes with those notes. None leaves the schema to the full reader.
  nb::object compile(const nb::str& text) {
    Py_ssize_t size = 0;
    const char* const bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
    if (!bytes) return PyErr_Clear(), nb::none();  // A lone surrogate.
    // Whatever comes near a limit is declined, so that the full reader alone decides about it.
    const uint64_t work = engine_->limits().compile_work;
    try {
      schema::Skeleton skeleton({bytes, size_t(size)}, *this, nesting_, work / 2);
      const auto compiled =
          compile_grammar(*engine_, schema::write_grammar(skeleton, spelling_, key_order_), work / 8);
      // A rule that cannot finish may call for an error or a note.
      const auto can_finish = [&](Node body) { return compiled->grammar().is_productive(body); };
      schema::decline_unless(compiled && std::ranges::all_of(compiled->grammar().bodies, can_finish));
      return nb::make_tuple(compiled, notes_of(skeleton));
    } catch (schema::Declined) {
    } catch (const LimitError&) {
    }
    return nb::none();
  }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  template <class Answer>
  using ByText = std::unordered_map<std::string, Answer, Hash, std::equal_to<>>;

  static constexpr size_t kEntryBytes = 128;
  static constexpr size_t kShares = 32;  // It keeps this part of `cache_bytes`.

  static nb::list notes_of(schema::Skeleton& skeleton) {
    nb::list notes;
    for (const schema::Use& use : skeleton.uses()) {
      if (use.fragment->note_count == 0) continue;
      const std::string pointer = skeleton.json().pointer(use.at);
      skeleton.charge(use.fragment->note_count * pointer.size());
      notes.append(nb::make_tuple(pointer, static_cast<const PythonFragment&>(*use.fragment).notes));
    }
    return notes;
  }

  schema::Role role(std::string_view key) override {
    if (const auto known = roles_.find(key); known != roles_.end()) return known->second;
    const auto role = schema::Role(nb::cast<int>(answers_.attr("role")(key)));
    if (make_room(key.size())) roles_.emplace(key, role);
    return role;
  }

  std::shared_ptr<const schema::Fragment> fragment(std::string_view dialect, std::string_view text) override {
    std::string key;
    key.reserve(dialect.size() + text.size());
    key.append(dialect).append(text);
    if (const auto known = fragments_.find(key); known != fragments_.end()) return known->second;
    std::shared_ptr<PythonFragment> fragment;
    if (const nb::object answer = answers_.attr("fragment")(text, dialect); !answer.is_none()) {
      fragment = std::make_shared<PythonFragment>();
      read_piece(nb::make_tuple(answer.attr("symbol")), fragment->piece);
      fragment->whole = nb::cast<schema::Kinds>(answer.attr("whole"));
      fragment->partial = nb::cast<schema::Kinds>(answer.attr("partial"));
      fragment->work = nb::cast<uint64_t>(answer.attr("work"));
      fragment->notes = answer.attr("notes");
      fragment->note_count = nb::len(fragment->notes);
    }
    if (make_room(key.size() + (fragment ? fragment->piece.bytes() : 0)))
      fragments_.emplace(std::move(key), fragment);
    return fragment;
  }

  // When it is full it forgets everything. The answers that matter are few, and come again soon.
  bool make_room(size_t bytes) {
    const size_t budget = engine_->limits().cache_bytes / kShares;
    bytes += kEntryBytes;
    if (bytes > budget / 8) return false;
    if ((bytes_ += bytes) > budget) {
      roles_.clear();
      fragments_.clear();
      bytes_ = bytes;
    }
    return true;
  }

  const std::shared_ptr<Engine> engine_;
  const nb::object answers_;
  const schema::KeyOrder key_order_;
  const uint64_t nesting_;
  schema::Spelling spelling_;
  ByText<schema::Role> roles_;
  ByText<std::shared_ptr<const schema::Fragment>> fragments_;
  size_t bytes_ = 0;
};

}  // namespace

void bind_reader(nb::module_& module) {
  nb::class_<SchemaReader>(module, "SchemaReader")
      .def(nb::init<std::shared_ptr<Engine>, nb::object, int, uint64_t>())
      .def("compile", &SchemaReader::compile);
}

}  // namespace ost
