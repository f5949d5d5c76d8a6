// The public types to and from the internal ones.
#ifndef CLIENT_CPP_LAZY_CONVERSIONS_H_
#define CLIENT_CPP_LAZY_CONVERSIONS_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "common/types/value.h"
#include "insitu/op.h"
#include "insitu/v1/coordinator.pb.h"

namespace insitu::sdk::internal {

// A string of a message that is not UTF-8 would make all of it unreadable.
absl::Status CheckUtf8(std::string_view name);

// Without ids or location.
absl::StatusOr<v1::Instruction> ToInstruction(const Op& op,
                                              const Attributes& attributes);
// Call for each input that is given, with the number given before it.
void OmitInputsBefore(size_t position, size_t given,
                      v1::Instruction& instruction);

absl::StatusOr<insitu::Value> ToInternal(const Value& value);

absl::StatusOr<Tensor> ToPublic(const insitu::Tensor& tensor);
absl::StatusOr<std::vector<Value>> ToPublic(
    absl::Span<const insitu::Value> values);
Type ToPublic(const onnx::TypeProto& type);
ModelMetadata ToPublic(const v1::ModelMetadata& metadata);
RunReport ToPublic(const v1::RunReport& report);

}  // namespace insitu::sdk::internal

#endif  // CLIENT_CPP_LAZY_CONVERSIONS_H_
