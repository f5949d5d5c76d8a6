#include "server/worker/kept_inputs.h"

#include "absl/container/flat_hash_set.h"
#include "common/base/errors.h"
#include "common/base/resources.h"

namespace insitu {
namespace {

// Empty tensors must not be free, or there could be any number of them.
int64_t KeptBytes(const Tensor& tensor) { return tensor.ByteSize() + 1024; }

}  // namespace

absl::StatusOr<StageValues> KeptInputs::ValuesOf(const v1::RunStage& request,
                                                 absl::Span<const Value> sent) {
  if (request.attached_models() > sent.size())
    return PlanError("there are fewer values than attached models");
  StageValues values;
  for (const Value& value : sent.last(request.attached_models())) {
    const auto* file = value.As<Tensor>();
    if (file == nullptr || file->dtype() != DType::kUint8 ||
        file->rank() != 1) {
      return PlanError("an attached model is not a uint8 vector");
    }
    values.models.push_back(*file);
  }
  sent.remove_suffix(request.attached_models());
  ASSIGN_OR_RETURN(values.inputs, Bind(request, sent));
  return values;
}

absl::StatusOr<std::vector<Tensor>> KeptInputs::Bind(
    const v1::RunStage& request, absl::Span<const Value> sent) {
  const JobId job = JobOf(request);
  const absl::flat_hash_set<uint64_t> reuse(request.reuse().begin(),
                                            request.reuse().end());
  const absl::flat_hash_set<uint64_t> keep(request.keep().begin(),
                                           request.keep().end());
  absl::flat_hash_set<uint64_t> unsent;
  for (const v1::OpenInput& input : request.open_inputs()) {
    if (request.propose()) unsent.insert(input.id());
  }
  std::vector<Tensor> inputs;
  const Value* next = sent.begin();
  for (const v1::Stage::Input& input : request.stage().inputs()) {
    const Key key = {job, input.id()};
    const Tensor* tensor = nullptr;
    if (unsent.contains(input.id())) {
      inputs.emplace_back();
      continue;
    }
    if (!reuse.contains(input.id())) {
      if (next != sent.end()) tensor = (next++)->As<Tensor>();
    } else if (auto kept = tensors_.find(key); kept != tensors_.end()) {
      tensor = &kept->second;
    }
    if (tensor == nullptr) {
      return PlanError("there is no tensor for input ", input.id());
    }
    inputs.push_back(*tensor);
    if (keep.contains(input.id())) {
      RETURN_IF_ERROR(Keep(key, inputs.back()));
    }
  }
  if (next != sent.end()) return PlanError("there are more values than inputs");
  for (uint64_t id : request.frees()) Free({job, id}, {job, id});
  return inputs;
}

absl::Status KeptInputs::Keep(const Key& key, const Tensor& tensor) {
  Free(key, key);
  if (bytes_ + KeptBytes(tensor) > AvailableMemoryBytes() / 4) {
    return absl::ResourceExhaustedError(
        "the jobs' inputs would take over a quarter of the worker's memory");
  }
  bytes_ += KeptBytes(tensor);
  tensors_[key] = tensor;
  return absl::OkStatus();
}

void KeptInputs::Free(const Key& first, const Key& last) {
  const auto end = tensors_.upper_bound(last);
  for (auto entry = tensors_.lower_bound(first); entry != end;) {
    bytes_ -= KeptBytes(entry->second);
    entry = tensors_.erase(entry);
  }
}

}  // namespace insitu
