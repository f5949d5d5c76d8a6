#include "server/worker/model_host.h"

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "common/base/errors.h"
#include "server/runtime/runtime.h"
#include "server/worker/model_store.h"

namespace insitu {
namespace {

constexpr size_t kMaxModelNameBytes = 256;

absl::Status CheckModelName(const std::string& name) {
  if (!name.empty() && name.size() <= kMaxModelNameBytes &&
      std::ranges::none_of(name, absl::ascii_iscntrl)) {
    return absl::OkStatus();
  }
  return PlanError("a model needs a name of 1 to ", kMaxModelNameBytes,
                   " bytes, without control characters");
}

std::string ModelOwner(const Principal& caller) {
  return caller.role == Role::kAdmin ? "" : caller.name;
}

absl::Status AboutModel(const std::string& name, const absl::Status& status) {
  return WithPrefix(status, absl::StrCat("model `", name, "`"));
}

}  // namespace

absl::StatusOr<v1::ModelMetadata> ModelHost::Inspect(const Principal& caller,
                                                     const std::string& name,
                                                     const ModelFile& file,
                                                     const StopToken& stop) {
  std::shared_ptr<const v1::ModelMetadata> known = metadata_.Find(file.id);
  if (known == nullptr) {
    absl::StatusOr<v1::ModelMetadata> inspected =
        runtime_.Inspect(file, caller, stop);
    RETURN_IF_ERROR(AboutModel(name, inspected.status()));
    known = std::make_shared<const v1::ModelMetadata>(*std::move(inspected));
    metadata_.Insert(file.id, known, known->SpaceUsedLong());
  }
  v1::ModelMetadata metadata = *known;
  metadata.set_name(name);
  return metadata;
}

absl::StatusOr<v1::ModelMetadata> ModelHost::Load(const Principal& caller,
                                                  const std::string& name,
                                                  const Tensor& file,
                                                  const StopToken& stop) {
  RETURN_IF_ERROR(CheckModelName(name));
  const ModelFile model = ModelFile::Of(file);
  ASSIGN_OR_RETURN(v1::ModelMetadata metadata,
                   Inspect(caller, name, model, stop));
  RETURN_IF_ERROR(
      AboutModel(name, store_.AddNamed(model, name, ModelOwner(caller))));
  return metadata;
}

absl::Status ModelHost::Unload(const Principal& caller,
                               const std::string& name) {
  RETURN_IF_ERROR(CheckModelName(name));
  return store_.RemoveName(name, ModelOwner(caller));
}

v1::ListModelsResponse ModelHost::List(const Principal& caller) {
  v1::ListModelsResponse list;
  for (const auto& [name, file] : store_.Named(ModelOwner(caller))) {
    v1::ListModelsResponse::Model& model = *list.add_models();
    model.set_name(name);
    model.set_sha256(file.id);
    model.set_size(file.size);
  }
  return list;
}

absl::StatusOr<v1::ModelMetadata> ModelHost::Metadata(const Principal& caller,
                                                      const std::string& name,
                                                      const StopToken& stop) {
  RETURN_IF_ERROR(CheckModelName(name));
  ASSIGN_OR_RETURN(const ModelFile file,
                   store_.FindByName(name, ModelOwner(caller)));
  return Inspect(caller, name, file, stop);
}

absl::StatusOr<NamedValues> ModelHost::Run(
    const Principal& caller, const std::string& name, const NamedValues& inputs,
    const std::vector<std::string>& output_names, const StopToken& stop) {
  RETURN_IF_ERROR(CheckModelName(name));
  ASSIGN_OR_RETURN(const ModelFile file,
                   store_.FindByName(name, ModelOwner(caller)));
  absl::StatusOr<NamedValues> outputs = runtime_.Run(
      file, inputs, output_names, Runtime::Threads::kAll, caller, stop);
  RETURN_IF_ERROR(AboutModel(name, outputs.status()));
  return outputs;
}

}  // namespace insitu
