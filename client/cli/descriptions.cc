#include "client/cli/descriptions.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/text.h"
#include "common/program/tf_types.h"
#include "onnx/defs/printer.h"

namespace insitu::cli {
namespace {

// Nothing, if there is only the header.
std::string Section(std::vector<Row> rows) {
  return rows.size() > 1 ? "\n" + Tabulate(std::move(rows)) : "";
}

template <typename Parameters>
std::string ParameterSection(const char* title, const Parameters& parameters) {
  std::vector<Row> rows = {{title, "TYPE", ""}};
  for (const v1::DescribeOpResponse::Parameter& each : parameters) {
    rows.push_back({each.name(), each.type().empty() ? "any" : each.type(),
                    each.variadic()   ? "variadic"
                    : each.optional() ? "optional"
                                      : ""});
  }
  return Section(std::move(rows));
}

std::string DefaultText(const v1::DescribeOpResponse::Attribute& attribute) {
  if (attribute.required()) return "required";
  if (attribute.default_value().type() == onnx::AttributeProto::UNDEFINED) {
    return "";
  }
  // The printer writes "name: type = value".
  const std::string text = onnx::ProtoToString(attribute.default_value());
  const size_t equals = text.find(" = ");
  return equals == std::string::npos ? text : text.substr(equals + 3);
}

template <typename Infos>
std::string SignatureSection(const char* title, const Infos& infos) {
  std::vector<Row> rows = {{title, "TYPE", "TENSORFLOW"}};
  for (const onnx::ValueInfoProto& info : infos) {
    rows.push_back({info.name(), OnnxTypeText(info.type()),
                    v1::DataType_Name(TfTypeOf(info.type()))});
  }
  return Section(std::move(rows));
}

}  // namespace

std::string OnnxTypeText(const onnx::TypeProto& type) {
  std::string text = onnx::ProtoToString(type);
  return text.empty() ? "not declared" : text;
}

std::string OpText(const v1::DescribeOpResponse& op) {
  std::vector<Row> attributes = {{"ATTRIBUTE", "TYPE", "DEFAULT"}};
  for (const v1::DescribeOpResponse::Attribute& each : op.attributes()) {
    attributes.push_back({each.name(), each.type(), DefaultText(each)});
  }
  std::vector<Row> constraints = {{"TYPE", "MAY BE"}};
  for (const auto& each : op.type_constraints()) {
    constraints.push_back(
        {each.name(), absl::StrJoin(each.allowed_types(), ", ")});
  }
  const std::string_view doc = absl::StripAsciiWhitespace(op.doc());
  return absl::StrCat(Printable(op.op().name()), " (", Printable(op.domain()),
                      ", since opset ", op.since_opset(), ")\n",
                      doc.empty() ? "" : "\n" + PrintableLines(doc) + "\n",
                      ParameterSection("INPUT", op.inputs()),
                      ParameterSection("OUTPUT", op.outputs()),
                      Section(std::move(attributes)),
                      Section(std::move(constraints)));
}

std::string ModelText(const v1::ModelMetadata& model) {
  Row opsets;
  for (const onnx::OperatorSetIdProto& opset : model.opsets()) {
    opsets.push_back(
        absl::StrCat(opset.domain().empty() ? "ai.onnx" : opset.domain(), " ",
                     opset.version()));
  }
  std::vector<Row> facts = {{"Model", model.name()},
                            {"SHA-256", model.sha256()},
                            {"Bytes", absl::StrCat(model.size())},
                            {"IR version", absl::StrCat(model.ir_version())},
                            {"Opsets", absl::StrJoin(opsets, ", ")},
                            {"Producer", model.producer()},
                            {"Description", model.doc_string()}};
  std::erase_if(facts, [](const Row& fact) { return fact[1].empty(); });
  std::vector<Row> properties = {{"PROPERTY", "VALUE"}};
  for (const onnx::StringStringEntryProto& entry : model.metadata_props()) {
    properties.push_back({entry.key(), entry.value()});
  }
  return absl::StrCat(
      Tabulate(std::move(facts)), SignatureSection("INPUT", model.inputs()),
      SignatureSection("INPUT WITH A DEFAULT", model.inputs_with_defaults()),
      SignatureSection("OUTPUT", model.outputs()),
      Section(std::move(properties)));
}

}  // namespace insitu::cli
