// NumPy's .npy files, versions 1 to 3.
#ifndef CLIENT_CLI_NPY_H_
#define CLIENT_CLI_NPY_H_

#include <string>

#include "absl/status/statusor.h"
#include "common/types/tensor.h"

namespace insitu::cli {

// Booleans, integers, floats, complex numbers and strings, in either byte order
// and either memory order. Errors name the file.
absl::StatusOr<Tensor> ReadNpy(const std::string& file);

// A file's bytes. A type that NumPy lacks is widened first. Fails with
// UNIMPLEMENTED for strings that NumPy's would change.
absl::StatusOr<std::string> ToNpy(const Tensor& tensor);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_NPY_H_
