#ifndef SPECTRAD_PROTO_PARTS_H_
#define SPECTRAD_PROTO_PARTS_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "google/protobuf/message.h"

namespace spectrad {

// Messages, each with a path such as "steps[0].multiply.tensor".
using MessageParts = std::vector<std::pair<std::string, google::protobuf::Message*>>;

// Every message within `outer`, each before those within it. It goes by reflection, so the server
// and the C++ client find a request's tensors without knowing any step.
inline MessageParts PartsOf(google::protobuf::Message& outer, const std::string& prefix = "",
                            MessageParts parts = {}) {
  const google::protobuf::Reflection& reflection = *outer.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(outer, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr) continue;
    const bool repeated = field->is_repeated();
    for (int i = 0; i < (repeated ? reflection.FieldSize(outer, field) : 1); ++i) {
      auto* inner = repeated ? reflection.MutableRepeatedMessage(&outer, field, i)
                             : reflection.MutableMessage(&outer, field);
      const std::string path =
          absl::StrCat(prefix, field->name(), repeated ? absl::StrCat("[", i, "]") : "");
      parts.emplace_back(path, inner);
      parts = PartsOf(*inner, path + ".", std::move(parts));
    }
  }
  return parts;
}

}  // namespace spectrad

#endif  // SPECTRAD_PROTO_PARTS_H_
