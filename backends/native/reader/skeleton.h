// Reads the plain skeleton of a JSON Schema, which is all that most schemas have, without Python.
//
// The skeleton is types, objects, arrays, lengths, enums without numbers or containers, references into the
// same document, and unions whose branches need no subtracting. The *full reader*, in
// grammar/readers/json_schema, defines what a schema means. This one only gets to the same result sooner:
// - Any other subschema is a *fragment*, which the full reader reads on its own and which is kept by its
// text.
// - Where that will not do, or anything is in doubt, the whole schema is *declined*. So there are no errors
//   here, and the only notes are those of fragments.
//
// As in the full reader, the values of a subschema are its *form*, a union of *shapes* of one kind each.
// Containers are opened from a queue, so that nothing unreachable is read and the notes keep their order.
//
// Invariants: no form is empty, and `work` is no less than what the full reader would have charged.
#pragma once

#include "full_reader.h"
#include "json.h"

namespace ost::schema {

enum Keyword : Id {
  kType,
  kProperties,
  kRequired,
  kAdditionalProperties,
  kItems,
  kAdditionalItems,
  kMinItems,
  kMaxItems,
  kUniqueItems,
  kMinLength,
  kMaxLength,
  kEnum,
  kConst,
  kRef,
  kAnyOf,
  kOneOf,
  kAllOf,
  kKeywordCount
};

// Subschemas are numbered as they are read. These two are always there.
enum SubschemaId : Id { kAnyValue, kAnyInteger };

// The values of one kind that a subschema allows. The kind of a fragment's one shape is kKindCount.
struct Shape {
  SubschemaId of;
  Kind kind;
  bool operator==(const Shape&) const = default;
};

struct Property {
  std::string_view name;
  SubschemaId value;
  bool is_required;
};

struct Subschema {
  explicit Subschema(Value at) : at(at) { keywords.fill(kNone); }
  bool has(Keyword keyword) const { return present >> keyword & 1; }
  // The array of `enum` or the value of `const`, or kNone.
  Value constants() const { return keywords[has(kEnum) ? kEnum : kConst]; }

  Value at;
  uint32_t present = 0;  // A bit for each keyword.
  std::array<Value, kKeywordCount> keywords;
  std::span<const Shape> form;
  Id use = kNone;  // If it is a fragment.
  // Its containers, once they are opened. A closed object has kNone for `others`.
  Kinds queued = 0;
  SubschemaId items = kAnyValue, others = kAnyValue;
  std::span<const Property> properties;
};

// A fragment at one place.
struct Use {
  Value at;
  std::string_view dialect;  // Empty where it cannot matter, so that all drafts share the fragment.
  std::string text;
  std::shared_ptr<const Fragment> fragment;  // Python is asked as late as possible.
};

class Skeleton {
 public:
  // Throws Declined, also past `most_depth` or `most_work`.
  Skeleton(std::string_view text, FullReader& full_reader, uint64_t most_depth, uint64_t most_work);

  SubschemaId root() const { return root_; }
  Id size() const { return Id(subschemas_.size()); }
  const Subschema& operator[](SubschemaId id) const { return *subschemas_[id]; }
  const std::vector<Use>& uses() const { return uses_; }
  Json& json() { return json_; }
  // The value of a keyword such as `minItems`.
  uint32_t count(const Subschema& subschema, Keyword keyword, uint32_t absent) const;
  // Calls `take` with each member of the enum, or the constant, that is of the shape's kind.
  template <class Take>
  void for_each_constant(Shape shape, Take take) const;

  uint64_t work() const { return work_; }
  void charge(uint64_t steps) { decline_unless((work_ += steps) <= most_work_); }

 private:
  struct Types {
    std::array<Kind, kKindCount> list;  // In the schema's order.
    size_t count = 0;
    Kinds kinds = 0;
    bool is_integer = false;
  };

  SubschemaId add(const Subschema& subschema);
  SubschemaId read(Value at);
  SubschemaId read_keywords(Value at);
  bool sort_keys(Subschema& subschema);
  Types read_types(const Subschema& subschema);
  bool is_in_force(std::string_view probe);
  bool are_plain(const Subschema& subschema);
  Kinds kinds_of_constants(const Subschema& subschema) const;
  bool read_own_form(SubschemaId id, const Types& types);
  Value follow(Value reference);

  bool read_union(SubschemaId id, const Types& types);
  std::pair<Kinds, Kinds> whole_and_partial(Shape shape);
  bool are_exclusive(std::span<const Shape> shapes, Kinds shared);
  bool have_distinct_strings(std::span<const Shape> shapes);
  bool are_told_apart_by(std::span<const Shape> objects, std::string_view name);

  void make_fragment(SubschemaId id);
  const Fragment& fragment(Id use);

  SubschemaId reach(Value at);
  void open_object(Subschema& subschema);

  static Kind kind_of(Json::Type type);

  Json json_;
  FullReader& full_reader_;
  uint64_t work_ = 0, most_work_;
  std::string_view dialect_;
  SubschemaId root_;
  std::vector<Subschema*> subschemas_;
  std::vector<SubschemaId> of_value_;
  std::vector<Shape> queue_;
  std::vector<Use> uses_;
  uint32_t depth_ = 0;
  Pool pool_;
  IdMap united_;
  TextSets names_;
  Id name_sets_ = 0;
};

template <class Take>
void Skeleton::for_each_constant(Shape shape, Take take) const {
  const Subschema& subschema = (*this)[shape.of];
  if (!subschema.has(kEnum)) return take(subschema.constants());
  for (Value member : json_.children(subschema.constants())) {
    if (kind_of(json_.type(member)) == shape.kind) take(member);
  }
}

}  // namespace ost::schema
