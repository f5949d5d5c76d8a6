#include "server/catalogue/onnx/schemas.h"

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <string>
#include <utility>

#include "common/base/errors.h"
#include "common/program/instruction.h"
#include "common/program/onnx_limits.h"
#include "onnx/defs/schema.h"

namespace insitu {
namespace {

using Schema = onnx::OpSchema;
using Arg = ArgList::Arg;

// The last opset in which ONNX Runtime runs an op, where that is not the
// newest; 0 if there is none. A test compares this with its kernels.
using LastOpset = std::pair<std::string_view, int64_t>;
constexpr auto kLastOpsets = std::to_array<LastOpset>({
    {"Bernoulli", 21},
    {"DeformConv", 0},
    {"GlobalLpPool", 21},
    {"ImageDecoder", 0},
    {"LpNormalization", 21},
    {"MaxRoiPool", 21},
    {"Multinomial", 21},
    {"RandomNormal", 21},
    {"RandomNormalLike", 21},
    {"RandomUniform", 21},
    {"RandomUniformLike", 21},
    {"RoiAlign", 21},
    {"Scatter", 10},
    {"Swish", 24},
    {"TensorScatter", 0},
    {"TreeEnsembleClassifier", 4},
    {"TreeEnsembleRegressor", 4},
    {"Upsample", 9},
});

// As the registry spells it.
std::string RegistryDomain(std::string_view domain) {
  return std::string(domain == kOnnxMlDomain ? domain : "");
}

int64_t NewestOpset(std::string_view domain) {
  return domain == kOnnxMlDomain ? kNewestOnnxMlOpset : kNewestOnnxOpset;
}

int64_t DefaultOpset(std::string_view name, std::string_view domain) {
  const auto* found = std::ranges::find(kLastOpsets, name, &LastOpset::first);
  return found == kLastOpsets.end() ? NewestOpset(domain) : found->second;
}

const Schema* SchemaAt(std::string_view name, std::string_view domain,
                       int64_t opset) {
  return onnx::OpSchemaRegistry::Schema(
      std::string(name), static_cast<int>(opset), RegistryDomain(domain));
}

// In order of name; the schema keeps them in a hash table.
std::map<std::string_view, const Schema::Attribute*> AttributesOf(
    const Schema& schema) {
  std::map<std::string_view, const Schema::Attribute*> sorted;
  for (const auto& [name, attribute] : schema.attributes()) {
    sorted[name] = &attribute;
  }
  return sorted;
}

void DeclareParameters(const std::vector<Schema::FormalParameter>& parameters,
                       Arg::ArgType type, ArgList& args) {
  for (const Schema::FormalParameter& parameter : parameters) {
    args.Add(parameter.GetName(), type,
             parameter.GetOption() == Schema::Variadic)
        .set_argoptional(parameter.GetOption() == Schema::Optional);
  }
}

void DeclareAttribute(const Schema::Attribute& attribute, ArgList& args) {
  using Proto = onnx::AttributeProto;
  const onnx::AttributeProto& fallback = attribute.default_value;
  Arg* arg = nullptr;
  switch (attribute.type) {
    case Proto::FLOAT:
    case Proto::FLOATS:
      arg = &args.Add(attribute.name, Arg::FLOAT,
                      attribute.type == Proto::FLOATS);
      arg->set_floatvalue(fallback.f());
      break;
    case Proto::INT:
    case Proto::INTS:
      arg =
          &args.Add(attribute.name, Arg::INT64, attribute.type == Proto::INTS);
      arg->set_int64value(fallback.i());
      break;
    case Proto::STRING:
    case Proto::STRINGS:
      arg = &args.Add(attribute.name, Arg::STRING,
                      attribute.type == Proto::STRINGS);
      arg->set_stringvalue(fallback.s());
      break;
    default:
      return;
  }
  arg->set_argoptional(!attribute.required);
}

void DescribeParameters(
    const std::vector<Schema::FormalParameter>& parameters,
    google::protobuf::RepeatedPtrField<v1::DescribeOpResponse::Parameter>&
        out) {
  for (const Schema::FormalParameter& parameter : parameters) {
    v1::DescribeOpResponse::Parameter& described = *out.Add();
    described.set_name(parameter.GetName());
    described.set_type(parameter.GetTypeStr());
    described.set_optional(parameter.GetOption() == Schema::Optional);
    described.set_variadic(parameter.GetOption() == Schema::Variadic);
  }
}

}  // namespace

bool IsOnnxOp(std::string_view name, std::string_view domain) {
  return SchemaAt(name, domain, std::numeric_limits<int>::max()) != nullptr ||
         (domain.empty() && IsOnnxOp(name, kOnnxMlDomain));
}

absl::StatusOr<OnnxOp> FindOnnxOp(std::string_view name,
                                  std::string_view domain, int64_t opset) {
  if (domain.empty())
    domain = IsOnnxOp(name, kOnnxMlDomain) ? kOnnxMlDomain : kOnnxDomain;
  if (!IsOnnxOp(name, domain))
    return PlanError("there is no op `", name, "` in `", domain, "`");
  if (opset < 0 || opset > NewestOpset(domain)) {
    return PlanError("opset ", opset, " of `", domain,
                     "` is not supported; the newest is ", NewestOpset(domain));
  }
  const int64_t last = DefaultOpset(name, domain);
  if (SchemaAt(name, domain, last) == nullptr) {
    return PlanError("ONNX Runtime does not run `", name, "`");
  }
  if (opset == 0) opset = last;
  const Schema* schema = SchemaAt(name, domain, opset);
  if (schema == nullptr) {
    return PlanError("there is no op `", name, "` in opset ", opset);
  }
  return OnnxOp{schema, opset};
}

std::vector<const Schema*> OnnxOpsOf(std::string_view domain) {
  std::vector<const Schema*> schemas;
  for (const Schema& latest : onnx::OpSchemaRegistry::get_all_schemas()) {
    if (latest.domain() != RegistryDomain(domain)) continue;
    const absl::StatusOr<OnnxOp> op = FindOnnxOp(latest.Name(), domain, 0);
    if (op.ok()) schemas.push_back(op->schema);
  }
  std::ranges::sort(schemas, {}, &Schema::Name);
  return schemas;
}

org::nd4j::ir::OpDescriptor DescriptorOf(const Schema& schema) {
  org::nd4j::ir::OpDescriptor descriptor;
  descriptor.set_name(schema.Name());
  ArgList args(descriptor);
  DeclareParameters(schema.inputs(), Arg::INPUT_TENSOR, args);
  DeclareParameters(schema.outputs(), Arg::OUTPUT_TENSOR, args);
  for (const auto& [name, attribute] : AttributesOf(schema)) {
    DeclareAttribute(*attribute, args);
  }
  return descriptor;
}

v1::DescribeOpResponse DescriptionOf(const Schema& schema) {
  v1::DescribeOpResponse out;
  *out.mutable_op() = DescriptorOf(schema);
  out.set_domain(schema.domain().empty() ? kOnnxDomain : kOnnxMlDomain);
  out.set_since_opset(schema.SinceVersion());
  if (schema.doc() != nullptr) out.set_doc(schema.doc());
  DescribeParameters(schema.inputs(), *out.mutable_inputs());
  DescribeParameters(schema.outputs(), *out.mutable_outputs());
  for (const auto& [name, attribute] : AttributesOf(schema)) {
    v1::DescribeOpResponse::Attribute& described = *out.add_attributes();
    described.set_name(name);
    described.set_type(
        onnx::AttributeProto::AttributeType_Name(attribute->type));
    described.set_required(attribute->required);
    if (attribute->default_value.has_type()) {
      *described.mutable_default_value() = attribute->default_value;
    }
  }
  for (const auto& constraint : schema.typeConstraintParams()) {
    v1::DescribeOpResponse::TypeConstraint& described =
        *out.add_type_constraints();
    described.set_name(constraint.type_param_str);
    described.mutable_allowed_types()->Assign(
        constraint.allowed_type_strs.begin(),
        constraint.allowed_type_strs.end());
  }
  return out;
}

}  // namespace insitu
