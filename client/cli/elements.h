// The elements of tensors of every type, as numbers and as text.
#ifndef CLIENT_CLI_ELEMENTS_H_
#define CLIENT_CLI_ELEMENTS_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "common/types/tensor.h"

namespace insitu::cli {

// Contiguous, with bfloat16 and the floats of 4 and 8 bits as float32, and the
// integers of 2 and 4 bits as 8-bit ones. No value changes.
absl::StatusOr<Tensor> WithNumpyType(const Tensor& tensor);

// These take a contiguous tensor. A float has the fewest digits that read back
// exactly.
std::string ElementText(const Tensor& tensor, int64_t index);
// What a JSON number cannot hold, or a reader may round, is a string: "NaN",
// "Infinity", "-Infinity" and integers beyond 2^53. A missing string is null.
std::string ElementJson(const Tensor& tensor, int64_t index);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_ELEMENTS_H_
