#include "skeleton.h"

#include <charconv>

namespace ost::schema {
namespace {

constexpr std::array<std::string_view, kKeywordCount> kKeywordNames{"type",        "properties",
                                                                    "required",    "additionalProperties",
                                                                    "items",       "additionalItems",
                                                                    "minItems",    "maxItems",
                                                                    "uniqueItems", "minLength",
                                                                    "maxLength",   "enum",
                                                                    "const",       "$ref",
                                                                    "anyOf",       "oneOf",
                                                                    "allOf"};
constexpr std::array<std::string_view, kKindCount> kTypeNames{"null",   "boolean", "number",
                                                              "string", "array",   "object"};

constexpr uint32_t bits(auto... keywords) { return ((1u << keywords) | ...); }
constexpr uint32_t kOfUnions = bits(kAnyOf, kOneOf, kAllOf), kOfConstants = bits(kEnum, kConst);
constexpr std::array<uint32_t, kKindCount> kOfKind{
    0,
    0,
    0,
    bits(kMinLength, kMaxLength),
    bits(kItems, kAdditionalItems, kMinItems, kMaxItems, kUniqueItems),
    bits(kProperties, kRequired, kAdditionalProperties)};

// Each is above what the full reader charges for it.
constexpr uint64_t kSubschemaWork = 100, kContainerWork = 400, kShapeWork = 60, kNameWork = 60, kByteWork = 2;

constexpr SubschemaId kBeingRead{UINT32_MAX - 1};
constexpr uint32_t kLongestChain = 64;  // Of references and unions, with no container between them.
constexpr size_t kLongestCount = 9;
constexpr size_t kSmallFragment = 512;

Keyword keyword_named(std::string_view key) {
  return Keyword(std::ranges::find(kKeywordNames, key) - kKeywordNames.begin());
}

}  // namespace

Skeleton::Skeleton(std::string_view text, FullReader& full_reader, uint64_t most_depth, uint64_t most_work)
    : json_(text, most_depth),
      full_reader_(full_reader),
      most_work_(most_work),
      of_value_(json_.size(), kNone) {
  static constexpr std::array<Shape, kKindCount> kEverything{{{kAnyValue, kNull},
                                                              {kAnyValue, kBoolean},
                                                              {kAnyValue, kNumber},
                                                              {kAnyValue, kString},
                                                              {kAnyValue, kArray},
                                                              {kAnyValue, kObject}}};
  decline_unless(json_.type(Json::kRoot) == Json::kObject);
  subschemas_.reserve(2 + json_.size() / 2);
  queue_.reserve(16);
  pool_.reserve(std::min<size_t>(json_.size(), 512) * sizeof(Subschema) / 2);
  subschemas_[add(Subschema(kNone))]->form = kEverything;
  add(Subschema(kNone));
  if (const Value uri = json_.member(Json::kRoot, "$schema"); uri != kNone) dialect_ = json_.source(uri);

  root_ = reach(Json::kRoot);
  for (size_t next = 0; next < queue_.size(); ++next) {
    const auto [id, kind] = queue_[next];
    Subschema& subschema = *subschemas_[id];
    charge(kContainerWork);
    if (kind == kObject) open_object(subschema);
    if (kind == kArray && subschema.has(kItems)) subschema.items = reach(subschema.keywords[kItems]);
  }
  for (Id use = 0; use < uses_.size(); ++use) fragment(use);
}

SubschemaId Skeleton::add(const Subschema& subschema) {
  subschemas_.push_back(std::construct_at(pool_.make<Subschema>(1).data(), subschema));
  return SubschemaId(size() - 1);
}

// Reads a subschema whose values will be written.
SubschemaId Skeleton::reach(Value at) {
  const SubschemaId id = read(at);
  for (const Shape shape : subschemas_[id]->form) {
    Kinds& queued = subschemas_[shape.of]->queued;
    if (shape.of == kAnyValue || (shape.kind != kArray && shape.kind != kObject) || queued & only(shape.kind))
      continue;
    queued |= only(shape.kind);
    queue_.push_back(shape);
  }
  charge(subschemas_[id]->form.size());
  return id;
}

void Skeleton::open_object(Subschema& subschema) {
  const Value declared = subschema.keywords[kProperties], required = subschema.keywords[kRequired],
              additional = subschema.keywords[kAdditionalProperties];
  const auto count = [&](Value names) { return names == kNone ? 0 : json_.child_count(names); };
  const std::span<Property> properties = pool_.make<Property>(count(declared) + count(required));
  const Id names = name_sets_++;
  Id size = 0;
  // Returns the number of the property, which is new if that is `size`.
  const auto number_of = [&](std::string_view name) {
    charge(kNameWork + kByteWork * name.size());
    const Id known = names_.add(names, name, Value(size));
    decline_unless(known == kNone || properties[known].name == name);
    return known == kNone ? size : known;
  };
  if (declared != kNone) {
    for (Value value : json_.children(declared)) {
      decline_unless(number_of(json_.key(value)) == size);
      properties[size++] = {json_.key(value), reach(value), false};
    }
  }
  if (additional != kNone)
    subschema.others = json_.type(additional) == Json::kFalse ? kNone : reach(additional);
  if (required != kNone) {
    for (Value value : json_.children(required)) {
      const std::string_view name = json_.string(value);
      const Id number = number_of(name);
      if (number == size) properties[size++] = {name, subschema.others, false};
      decline_unless(properties[number].value != kNone);
      properties[number].is_required = true;
    }
  }
  subschema.properties = properties.first(size);
}

SubschemaId Skeleton::read(Value at) {
  if (json_.type(at) == Json::kTrue) return kAnyValue;
  decline_unless(json_.type(at) == Json::kObject && of_value_[at] != kBeingRead);
  if (of_value_[at] != kNone) return of_value_[at];
  decline_unless(++depth_ <= kLongestChain);
  charge(kSubschemaWork);
  of_value_[at] = kBeingRead;
  of_value_[at] = read_keywords(at);
  --depth_;
  return of_value_[at];
}

SubschemaId Skeleton::read_keywords(Value at) {
  Subschema subschema(at);
  const bool has_other_keywords = sort_keys(subschema);
  if (subschema.has(kRef)) {
    decline_unless(subschema.present == bits(kRef) && !has_other_keywords);
    return read(follow(subschema.keywords[kRef]));
  }
  if (!subschema.present && !has_other_keywords) return kAnyValue;
  // In any other spelling this may speak of the object around it.
  decline_unless(!subschema.has(kRequired) || json_.type(subschema.keywords[kRequired]) == Json::kArray);
  const Types types = read_types(subschema);
  const SubschemaId id = add(subschema);
  const bool is_read = !has_other_keywords && are_plain(subschema) &&
                       (subschema.present & kOfUnions ? read_union(id, types) : read_own_form(id, types));
  if (!is_read) make_fragment(id);
  return id;
}

// Finds the skeleton's keywords, and says whether there are others.
bool Skeleton::sort_keys(Subschema& subschema) {
  bool has_other_keywords = false;
  for (Value value : json_.children(subschema.at)) {
    const std::string_view key = json_.key(value);
    if (key == "description" || key == "title") continue;
    if (const Keyword keyword = keyword_named(key); keyword != kKeywordCount) {
      decline_unless(!subschema.has(keyword));
      subschema.present |= bits(keyword);
      subschema.keywords[keyword] = value;
    } else if (key == "$schema") {
      // As a fragment, it brings the note on a draft that is not known.
      decline_unless(json_.source(value) == dialect_);
      uses_.push_back(
          {subschema.at, {}, std::string(R"({"type":"null","$schema":)").append(dialect_) + '}', {}});
    } else {
      const Role role = full_reader_.role(key);
      decline_unless(role != Role::kDoubtful);
      has_other_keywords |= role != Role::kAnnotation;
    }
  }
  // Without a keyword, the whole may be a wrapper.
  decline_unless(subschema.present || has_other_keywords || subschema.at != Json::kRoot);
  return has_other_keywords;
}

Skeleton::Types Skeleton::read_types(const Subschema& subschema) {
  if (!subschema.has(kType))
    return {{kNull, kBoolean, kNumber, kString, kArray, kObject}, kKindCount, only(kKindCount) - 1};
  Types types;
  bool has_fractions = false;
  const auto add_type = [&](Value value) {
    decline_unless(json_.type(value) == Json::kString);
    const std::string_view name = json_.string(value);
    const Kind kind =
        name == "integer" ? kNumber : Kind(std::ranges::find(kTypeNames, name) - kTypeNames.begin());
    decline_unless(kind != kKindCount);
    has_fractions |= name == "number";
    if (!(types.kinds & only(kind))) types.list[types.count++] = kind;
    types.kinds |= only(kind);
  };
  if (const Value names = subschema.keywords[kType]; json_.type(names) == Json::kArray) {
    for (Value name : json_.children(names)) add_type(name);
  } else {
    add_type(names);
  }
  decline_unless(types.count > 0);
  types.is_integer = types.kinds & only(kNumber) && !has_fractions;
  return types;
}

// A keyword that this draft lacks leaves a note.
bool Skeleton::is_in_force(std::string_view probe) {
  const std::shared_ptr<const Fragment> read = full_reader_.fragment(dialect_, probe);
  return read && read->note_count == 0;
}

uint32_t Skeleton::count(const Subschema& subschema, Keyword keyword, uint32_t absent) const {
  if (!subschema.has(keyword)) return absent;
  const std::string_view digits = json_.source(subschema.keywords[keyword]);
  uint32_t value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

// Whether each keyword has a value that the skeleton takes.
bool Skeleton::are_plain(const Subschema& subschema) {
  const auto is_plain = [&](Keyword keyword, Value value) {
    const Json::Type type = json_.type(value);
    const bool is_schema = type == Json::kObject || type == Json::kTrue;
    switch (keyword) {
      case kProperties: return type == Json::kObject;
      case kRequired:
        for (Value name : json_.children(value)) {
          if (json_.type(name) != Json::kString) return false;
        }
        return true;
      case kItems: return is_schema;
      case kAdditionalProperties: return is_schema || type == Json::kFalse;
      case kAdditionalItems:  // It has no say beside one schema for all items.
        return (is_schema || type == Json::kFalse) &&
               is_in_force(R"({"type":"array","additionalItems":true})");
      case kUniqueItems: return type == Json::kFalse;
      case kConst: return is_in_force(R"({"const":null})");
      case kEnum:
      case kAnyOf:
      case kOneOf:
      case kAllOf: return type == Json::kArray && json_.child_count(value) > 0;
      case kType: return true;
      default:
        return json_.source(value).size() <= kLongestCount &&
               json_.source(value).find_first_not_of("0123456789") == std::string_view::npos;
    }
  };
  for (uint32_t left = subschema.present; left; left &= left - 1) {
    const auto keyword = Keyword(std::countr_zero(left));
    if (!is_plain(keyword, subschema.keywords[keyword])) return false;
  }
  return count(subschema, kMinLength, 0) <= count(subschema, kMaxLength, kUnbounded) &&
         std::max(1u, count(subschema, kMinItems, 0)) <= count(subschema, kMaxItems, kUnbounded);
}

Kind Skeleton::kind_of(Json::Type type) {
  constexpr std::array kKinds{kNull, kBoolean, kBoolean, kNumber, kString, kArray, kObject};
  return kKinds[type];
}

Kinds Skeleton::kinds_of_constants(const Subschema& subschema) const {
  if (!subschema.has(kEnum)) return only(kind_of(json_.type(subschema.constants())));
  Kinds kinds = 0;
  for (Value member : json_.children(subschema.constants())) kinds |= only(kind_of(json_.type(member)));
  return kinds;
}

bool Skeleton::read_own_form(SubschemaId id, const Types& types) {
  Subschema& subschema = *subschemas_[id];
  Kinds kinds = types.kinds;
  const bool has_constants = subschema.present & kOfConstants;
  if (has_constants) {
    const Kinds listed = kinds_of_constants(subschema);
    if (!std::has_single_bit(subschema.present & ~bits(kType)) || listed & bits(kNumber, kArray, kObject))
      return false;
    kinds &= listed;
    decline_unless(kinds != 0);
  }
  const std::span<Shape> form = pool_.make<Shape>(size_t(std::popcount(kinds)));
  auto shape = form.begin();
  for (Kind kind : std::span(types.list).first(types.count)) {
    if (!(kinds & only(kind))) continue;
    const bool is_own = has_constants ? kind != kNull : subschema.present & kOfKind[kind];
    *shape++ = {is_own ? id : kind == kNumber && types.is_integer ? kAnyInteger : kAnyValue, kind};
  }
  subschema.form = form;
  return true;
}

// Only a pointer from the top, through objects, that no `$id` around the reference could give another
// meaning.
Value Skeleton::follow(Value reference) {
  decline_unless(json_.type(reference) == Json::kString);
  std::string_view path = json_.string(reference);
  decline_unless((path == "#" || path.starts_with("#/")) && path.find_first_of("%~") == path.npos);
  path.remove_prefix(1);
  const auto first_step = [&] { return path.substr(1, path.find('/', 1) - 1); };
  const auto has_string = [&](Value object, std::string_view key) {
    const Value value = json_.member(object, key);
    return value != kNone && json_.type(value) == Json::kString;
  };
  for (Value around = json_.parent(reference); around != Json::kRoot; around = json_.parent(around)) {
    if (json_.type(around) == Json::kObject && (path.empty() || json_.member(around, first_step()) != kNone))
      decline_unless(!has_string(around, "$id") && !has_string(around, "id"));
  }
  Value at = Json::kRoot;
  for (; !path.empty(); path.remove_prefix(1 + first_step().size())) {
    decline_unless(json_.type(at) == Json::kObject && (at == Json::kRoot || !has_string(at, "$schema")));
    at = json_.member(at, first_step());
    decline_unless(at != kNone);
  }
  return at;
}

std::pair<Kinds, Kinds> Skeleton::whole_and_partial(Shape shape) {
  if (const Id use = subschemas_[shape.of]->use; use != kNone)
    return {fragment(use).whole, fragment(use).partial};
  return shape.of == kAnyValue ? std::pair(only(shape.kind), 0u) : std::pair(0u, only(shape.kind));
}

// `anyOf`, `oneOf`, or `allOf` with one branch, beside nothing but a `type`.
bool Skeleton::read_union(SubschemaId id, const Types& types) {
  Subschema& subschema = *subschemas_[id];
  const uint32_t keyword = subschema.present & ~bits(kType);
  const Value branches = subschema.keywords[size_t(std::countr_zero(keyword))];
  if (!std::has_single_bit(keyword) || types.is_integer) return false;
  if (subschema.has(kAllOf) && json_.child_count(branches) > 1) return false;

  std::vector<Shape> shapes;
  Kinds all_whole = 0, all_partial = 0, earlier = 0, shared = 0;
  for (Value branch : json_.children(branches)) {
    Kinds own = 0;
    for (const Shape shape : subschemas_[read(branch)]->form) {
      charge(kShapeWork);
      const auto [whole, partial] = whole_and_partial(shape);
      if (shape.of == kAnyValue && !(whole & types.kinds)) continue;
      if ((whole | partial) & ~types.kinds) return false;
      own |= whole | partial;
      all_whole |= whole;
      if (shape.of != kAnyInteger) all_partial |= partial;
      if (united_.add({id, shape.of, shape.kind})) {
        shapes.push_back(shape);
      } else if (subschema.has(kOneOf)) {
        return false;
      }
    }
    shared |= earlier & own;
    earlier |= own;
  }
  // The full reader drops a shape beside the whole of its kind. For these kinds that shows: such a shape may
  // have more digits than others, or notes inside it.
  if (shapes.empty() || all_whole & all_partial & bits(kNumber, kArray, kObject)) return false;
  if (subschema.has(kOneOf)) {
    if (!are_exclusive(shapes, shared)) return false;
    std::ranges::stable_sort(shapes, {}, &Shape::kind);
  }
  std::erase_if(shapes, [&](Shape shape) { return shape.of != kAnyValue && all_whole & only(shape.kind); });
  subschema.form = pool_.copy(shapes);
  return true;
}

// Whether no value has two of the shapes. Only those of the `shared` kinds come from several branches.
bool Skeleton::are_exclusive(std::span<const Shape> shapes, Kinds shared) {
  std::vector<Shape> overlapping;
  for (const Shape shape : shapes) {
    const auto [whole, partial] = whole_and_partial(shape);
    if (!((whole | partial) & shared)) continue;
    if (shape.kind == kKindCount) return false;
    overlapping.push_back(shape);
  }
  if (shared != only(kObject)) return have_distinct_strings(overlapping);
  const Value required = subschemas_[overlapping[0].of]->keywords[kRequired];
  if (required == kNone) return false;
  for (Value name : json_.children(required)) {
    if (are_told_apart_by(overlapping, json_.string(name))) return true;
  }
  return false;
}

// Whether all of the shapes list strings, and no string comes twice.
bool Skeleton::have_distinct_strings(std::span<const Shape> shapes) {
  const Id strings = name_sets_++;
  bool are_distinct = true;
  for (const Shape shape : shapes) {
    if (shape.kind != kString || subschemas_[shape.of]->constants() == kNone) return false;
    for_each_constant(shape, [&](Value value) {
      charge(kNameWork + json_.source(value).size());
      are_distinct &= names_.add(strings, json_.string(value), value) == kNone;
    });
  }
  return are_distinct;
}

// Whether each object requires the key, and has constants of its own for it.
bool Skeleton::are_told_apart_by(std::span<const Shape> objects, std::string_view name) {
  std::vector<Shape> tags;
  for (const Shape object : objects) {
    const Subschema& subschema = *subschemas_[object.of];
    if (!subschema.has(kProperties) || !subschema.has(kRequired)) return false;
    const Value tag = json_.member(subschema.keywords[kProperties], name);
    if (tag == kNone || json_.type(tag) != Json::kObject) return false;
    if (json_.member(tag, "const") == kNone && json_.member(tag, "enum") == kNone) return false;
    bool is_required = false;
    for (Value listed : json_.children(subschema.keywords[kRequired]))
      is_required |= json_.string(listed) == name;
    charge(kShapeWork + json_.source(subschema.keywords[kRequired]).size());
    if (!is_required) return false;
    append(tags, subschemas_[read(tag)]->form);
  }
  // One tag that two objects refer to would look distinct from itself.
  return std::ranges::all_of(
             tags, [&, set = name_sets_++](Shape tag) { return united_.add({kNone, set, tag.of}); }) &&
         have_distinct_strings(tags);
}

// Its text leaves out the annotations, so that it is met again.
void Skeleton::make_fragment(SubschemaId id) {
  Subschema& subschema = *subschemas_[id];
  decline_unless(subschema.at != Json::kRoot);
  std::string text;
  bool is_common = true;
  for (Value value : json_.children(subschema.at)) {
    const std::string_view key = json_.key(value);
    const Role role = key == "description" ? Role::kAnnotation : full_reader_.role(key);
    if (role == Role::kAnnotation) continue;
    is_common &= role == Role::kCommonKeyword;
    text.append(text.empty() ? "{\"" : ",\"").append(key).append("\":").append(json_.source(value));
  }
  text += '}';
  charge(text.size());
  // Where a fragment is most of the schema there is little to gain, and it may have to be read twice.
  const bool is_most = text.size() > kSmallFragment && 2 * text.size() > json_.source(Json::kRoot).size();
  decline_unless(!is_most && text.find("\"$ref\"") == text.npos);
  subschema.use = Id(uses_.size());
  subschema.form = pool_.copy(std::array{Shape{id, kKindCount}});
  uses_.push_back({subschema.at, is_common ? "" : dialect_, std::move(text), {}});
}

const Fragment& Skeleton::fragment(Id number) {
  Use& use = uses_[number];
  if (!use.fragment) {
    use.fragment = full_reader_.fragment(use.dialect, use.text);
    decline_unless(use.fragment != nullptr);
    charge(use.fragment->work);
  }
  return *use.fragment;
}

}  // namespace ost::schema
