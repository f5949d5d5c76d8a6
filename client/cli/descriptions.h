// One op or model, for people.
#ifndef CLIENT_CLI_DESCRIPTIONS_H_
#define CLIENT_CLI_DESCRIPTIONS_H_

#include <string>

#include "insitu/v1/worker.pb.h"

namespace insitu::cli {

// As ONNX's text format writes it: "float[N,3]", "seq(map(int64, float))".
std::string OnnxTypeText(const onnx::TypeProto& type);

std::string OpText(const v1::DescribeOpResponse& op);
std::string ModelText(const v1::ModelMetadata& model);

}  // namespace insitu::cli

#endif  // CLIENT_CLI_DESCRIPTIONS_H_
