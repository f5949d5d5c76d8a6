#include <algorithm>
#include <string>

#include "client/cpp/lazy/access.h"
#include "common/base/errors.h"
#include "insitu/value.h"

namespace insitu::sdk {

using internal::Access;

static_assert(static_cast<int>(DType::kInt2) == kDTypeCount);

Tensor::Tensor() : Tensor(Access::MakeTensor({})) {}

absl::StatusOr<Tensor> Tensor::Copy(DType dtype, const void* elements,
                                    int64_t count, const Ints& shape) {
  if (std::ranges::any_of(shape, [](int64_t dim) { return dim < 0; })) {
    return PlanError("a tensor cannot have a negative length");
  }
  RETURN_IF_ERROR(CheckShapeLimits(shape));
  if (ElementCount(shape) != count) {
    return PlanError(count, " elements do not fill the shape ",
                     ShapeText(shape));
  }
  ASSIGN_OR_RETURN(insitu::Tensor tensor,
                   insitu::Tensor::Allocate(static_cast<insitu::DType>(dtype),
                                            {shape.begin(), shape.end()}));
  const auto* bytes = static_cast<const char*>(elements);
  if (dtype == DType::kString) {
    std::copy_n(static_cast<const std::string*>(elements), count,
                tensor.mutable_data<std::string>());
  } else if (dtype == DType::kBool) {
    std::copy_n(bytes, count, tensor.mutable_data<bool>());
  } else {
    std::copy_n(bytes, tensor.ByteSize(), tensor.mutable_data<char>());
  }
  return Access::MakeTensor(tensor);
}

absl::StatusOr<Tensor> Tensor::FromBytes(DType dtype, std::string_view bytes,
                                         const Ints& shape) {
  ASSIGN_OR_RETURN(const insitu::DType known,
                   DTypeFromNumber(static_cast<int>(dtype)));
  if (dtype == DType::kString || std::ssize(bytes) % SizeOf(known) != 0) {
    return PlanError(bytes.size(), " bytes do not make ", known, " elements");
  }
  return Copy(dtype, bytes.data(), std::ssize(bytes) / SizeOf(known), shape);
}

DType Tensor::dtype() const {
  return static_cast<DType>(data_->tensor().dtype());
}
const Ints& Tensor::shape() const { return data_->shape; }
int64_t Tensor::size() const { return data_->tensor().size(); }

std::string_view Tensor::bytes() const {
  if (dtype() == DType::kString) return {};
  const insitu::Tensor& tensor = data_->tensor();
  return {tensor.data<char>(), static_cast<size_t>(tensor.ByteSize())};
}

absl::StatusOr<const void*> Tensor::Data(DType wanted, bool only_one) const {
  const insitu::Tensor& tensor = data_->tensor();
  if (dtype() != wanted) {
    return PlanError("the tensor holds ", tensor.dtype(), ", not ",
                     static_cast<insitu::DType>(wanted));
  }
  if (only_one && size() != 1) {
    return PlanError("a tensor of shape ", ShapeText(tensor.shape()),
                     " is not a single item");
  }
  return tensor.data<void>();
}

}  // namespace insitu::sdk
