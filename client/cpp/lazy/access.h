// The private parts of the public classes.
#ifndef CLIENT_CPP_LAZY_ACCESS_H_
#define CLIENT_CPP_LAZY_ACCESS_H_

#include <memory>
#include <utility>

#include "common/types/value.h"
#include "insitu/session.h"

namespace insitu::sdk::internal {

struct TensorData {
  insitu::Value value;  // A contiguous tensor.
  Ints shape;

  const insitu::Tensor& tensor() const { return *value.As<insitu::Tensor>(); }
};

struct Access {
  // `tensor` is contiguous.
  static Tensor MakeTensor(const insitu::Tensor& tensor) {
    return Tensor(std::make_shared<const TensorData>(
        tensor, Ints(tensor.shape().begin(), tensor.shape().end())));
  }
  static const std::shared_ptr<const TensorData>& DataOf(const Tensor& tensor) {
    return tensor.data_;
  }

  // For an Array or a Table.
  template <typename Lazy>
  static Lazy Make(Output output) {
    return Lazy(std::move(output));
  }
  template <typename Lazy>
  static const Output& OutputOf(const Lazy& lazy) {
    return lazy.output_;
  }
  static Line LineOf(const Operand& operand) { return operand.line_; }

  static Model MakeModel(std::shared_ptr<const ModelFile> file,
                         ModelMetadata metadata) {
    Model model;
    model.file_ = std::move(file);
    model.metadata_ = std::move(metadata);
    return model;
  }
};

}  // namespace insitu::sdk::internal

#endif  // CLIENT_CPP_LAZY_ACCESS_H_
