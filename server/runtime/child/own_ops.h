// Our kernels inside ONNX Runtime, and the nodes that stand in for a model's.
#ifndef SERVER_RUNTIME_CHILD_OWN_OPS_H_
#define SERVER_RUNTIME_CHILD_OWN_OPS_H_

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "common/types/dtype.h"
#include "onnx/onnx_pb.h"
#include "onnxruntime_cxx_api.h"

namespace insitu {

// No caller's model may use it: the model check refuses other domains.
inline constexpr char kOwnDomain[] = "insitu.kernels";

using Nodes = std::vector<onnx::NodeProto>;

onnx::NodeProto OpNode(std::string_view op,
                       std::initializer_list<std::string> inputs,
                       const std::string& output);
onnx::NodeProto OwnNode(std::string_view op, DType dtype,
                        const std::string& input, const std::string& output);
std::string OwnOpName(std::string_view op, DType dtype);
// For a value on the way to `output`.
std::string PartName(const std::string& output, std::string_view part);
// As given, or else the default in the op's newest form.
const onnx::AttributeProto& AttributeOf(const onnx::NodeProto& node,
                                        std::string_view name);

// Takes a tensor of T, and perhaps one of axes, and gives a tensor of T.
template <typename Kernel, typename T>
class OwnOp : public Ort::CustomOpBase<OwnOp<Kernel, T>, Kernel> {
 public:
  explicit OwnOp(std::string_view op) : name_(OwnOpName(op, DTypeOf<T>())) {}

  static void* CreateKernel(const OrtApi&, const OrtKernelInfo* info) {
    return new Kernel(Ort::ConstKernelInfo(info));
  }
  const char* GetName() const { return name_.c_str(); }
  static size_t GetInputTypeCount() { return 2; }
  static size_t GetOutputTypeCount() { return 1; }
  static ONNXTensorElementDataType GetInputType(size_t index) {
    return index == 0 ? Ort::TypeToTensorType<T>::type
                      : ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
  }
  static ONNXTensorElementDataType GetOutputType(size_t) {
    return GetInputType(0);
  }
  static OrtCustomOpInputOutputCharacteristic GetInputCharacteristic(
      size_t index) {
    return index == 0 ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_OPTIONAL;
  }

 private:
  std::string name_;
};

// Once for each Kernel and T.
template <typename Kernel, typename T>
void AddOwnOp(std::string_view op, Ort::CustomOpDomain& domain) {
  static const absl::NoDestructor<OwnOp<Kernel, T>> kOp(op);
  domain.Add(kOp.get());
}

// The families, one to a file: which nodes each may rewrite, whatever their
// type; the rewriting; and its kernels.
bool LacksFloat64(const onnx::NodeProto& node);
Nodes InFloat64(onnx::NodeProto node);
void AddFloat64Op(Ort::CustomOpDomain& domain);

bool ComparesElements(const onnx::NodeProto& node);
// None if the node is fine for this type of its first input.
Nodes WithSoundComparisons(const onnx::NodeProto& node, DType dtype,
                           int64_t opset);
void AddExtremeOps(Ort::CustomOpDomain& domain);

}  // namespace insitu

#endif  // SERVER_RUNTIME_CHILD_OWN_OPS_H_
