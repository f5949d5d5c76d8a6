// A model's inputs and outputs as the Open Inference Protocol sees them.
#ifndef SERVER_WORKER_INFERENCE_SIGNATURE_H_
#define SERVER_WORKER_INFERENCE_SIGNATURE_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/types/dtype.h"
#include "common/types/shape.h"
#include "inference/inference.pb.h"
#include "insitu/v1/model.pb.h"

namespace insitu {

struct Datatype {
  std::string_view name;
  DType dtype = DType::kFloat32;
  inference::DataType config_type = inference::TYPE_INVALID;
};

// Both fail for a type that the protocol lacks.
absl::StatusOr<Datatype> DatatypeNamed(std::string_view name);
absl::StatusOr<Datatype> DatatypeOf(DType dtype);

struct ServedTensor {
  std::string name;
  Datatype datatype;
  // -1 is a length that varies. An unknown rank is given as one such length.
  Shape shape;
  bool is_optional = false;
};

struct ServedSignature {
  std::vector<ServedTensor> inputs;
  // A sequence of maps, as ZipMap gives, is a matrix with a row for each map.
  std::vector<ServedTensor> outputs;
  // By name, why the protocol cannot carry each of the other outputs.
  std::map<std::string, std::string> other_outputs;
};

// Fails if the protocol cannot carry an input that the model needs, or any of
// its outputs.
absl::StatusOr<ServedSignature> ServedSignatureOf(
    const v1::ModelMetadata& model);

}  // namespace insitu

#endif  // SERVER_WORKER_INFERENCE_SIGNATURE_H_
