#include "kernels/graph/indexing.h"

#include "kernels/tensor/shape.h"

namespace spectrad {

ValueFields Take::Reads() {
  return has_indices() ? ValueFields{&source.buffer, &indices.buffer} : ValueFields{&source.buffer};
}

ValueFields Take::Writes() {
  ValueFields fields = {&target};
  if (has_indices()) fields.push_back(&out_of_range);
  if (rule == Rule::kInverse) fields.push_back(&winners);
  return fields;
}

std::int64_t Take::Cost() const {
  const std::int64_t copies = ElementCount({outer, length, inner, 16});
  return rule == Rule::kInverse ? AddSizes(copies, MultiplySizes(n, 64)) : copies;
}

ValueFields Concatenate::Reads() {
  ValueFields fields;
  for (Part& part : parts) fields.push_back(&part.source.buffer);
  return fields;
}

// Each run of a part has its own start to work out.
std::int64_t Concatenate::Cost() const {
  return MultiplySizes(outer, AddSizes(MultiplySizes(width, element_bytes), 32 * parts.size()));
}

std::int64_t OverlapAdd::Cost() const {
  return ElementCount({lines, frames, AddSizes(MultiplySizes(length, 8), MultiplySizes(hop, 64))});
}

}  // namespace spectrad
