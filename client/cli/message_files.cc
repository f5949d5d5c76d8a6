#include "client/cli/message_files.h"

#include <algorithm>
#include <exception>
#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/cli/text.h"
#include "client/cli/transcoder.h"
#include "client/cpp/lazy/read_file.h"
#include "common/base/byte_order_mark.h"
#include "common/base/errors.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"
#include "google/protobuf/util/json_util.h"
#include "onnx/defs/parser.h"
#include "utf8_validity.h"

namespace insitu::cli {
namespace {

// The text parsers recurse, and set no limit of their own.
constexpr int kMaxNesting = 100;
// Of a parser's error, which may quote a line of any length.
constexpr size_t kMaxQuotedBytes = 400;

struct Content {
  std::string bytes;  // UTF-8 with LF line ends, if it is text.
  bool is_text = false;
  bool is_json = false;
};

bool HasExtension(const std::string& file,
                  std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(
             extensions,
             absl::AsciiStrToLower(
                 std::filesystem::path(file).extension().string())) > 0;
}

absl::Status CheckText(std::string_view text) {
  const size_t end =
      std::min(utf8_range::SpanStructurallyValid(text), text.find('\0'));
  if (end == text.size()) return absl::OkStatus();
  return PlanError("line ", 1 + std::ranges::count(text.substr(0, end), '\n'),
                   " is not UTF-8 text; save the file in that encoding");
}

absl::StatusOr<Content> Decode(const std::string& file, std::string bytes) {
  std::string_view rest = bytes;
  if (const char* encoding = ConsumeByteOrderMark(rest)) {
    auto converted = Transcoder(encoding, "UTF-8").Convert(rest);
    if (!converted) return PlanError("it starts as ", encoding, ", but is not");
    bytes = *std::move(converted);
  } else if (!HasExtension(file, {".json", ".pbtxt", ".txtpb", ".textproto",
                                  ".onnxtxt", ".txt"})) {
    // The tags and lengths of binary protobuf are mostly control characters.
    auto is_binary = [](char c) {
      return absl::ascii_iscntrl(c) && c != '\t' && c != '\n' && c != '\r';
    };
    if (HasExtension(file, {".pb", ".binpb"}) ||
        std::ranges::any_of(bytes, is_binary)) {
      return Content{std::move(bytes)};
    }
  }
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &bytes);
  RETURN_IF_ERROR(CheckText(bytes));
  rest = absl::StripAsciiWhitespace(bytes);
  if (rest.empty()) return PlanError("it is empty");
  if (rest.starts_with("```")) {
    return PlanError("it is in a Markdown fence; remove the ``` lines");
  }
  const bool is_json = rest.starts_with('{') || HasExtension(file, {".json"});
  return Content{std::move(bytes), /*is_text=*/true, is_json};
}

// The text without its comments and the insides of its strings. Only with
// `single_quotes` can those make a string, as in protobuf's text.
std::string Skeleton(std::string_view text, bool single_quotes) {
  std::string kept;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '#') {
      while (i < text.size() && text[i] != '\n') ++i;
    } else if (c == '"' || (c == '\'' && single_quotes)) {
      for (++i; i < text.size() && text[i] != c; ++i) {
        if (text[i] == '\\') ++i;
      }
    } else if (!absl::ascii_isspace(c)) {
      kept += c;
    }
  }
  return kept;
}

// Every ONNX graph has "(inputs) => (outputs)".
bool IsOnnxText(std::string_view text) {
  const std::string skeleton = Skeleton(text, /*single_quotes=*/true);
  return skeleton.starts_with('<') || absl::StrContains(skeleton, "=>");
}

// Word processors and web pages put characters in that look like ASCII.
absl::Status SyntaxError(std::string_view text, std::string_view form,
                         std::string_view cause) {
  const std::string skeleton = Skeleton(text, /*single_quotes=*/true);
  return PlanError(
      "it is not ", form, ": ", cause.substr(0, kMaxQuotedBytes),
      cause.size() > kMaxQuotedBytes ? "..." : "",
      std::ranges::all_of(skeleton, absl::ascii_isascii)
          ? ""
          : "\nOutside its strings, the file has a character that is not "
            "ASCII, such as a no-break space or a curly quote.");
}

absl::StatusOr<OnnxBytes> ParseOnnxText(const std::string& text) {
  int depth = 0;
  for (char c : Skeleton(text, /*single_quotes=*/false)) {
    if (c == ')' || c == '}' || c == ']') depth = std::max(depth - 1, 0);
    if ((c == '(' || c == '{' || c == '[') && ++depth > kMaxNesting) {
      return PlanError("it is nested more than ", kMaxNesting, " deep");
    }
  }
  onnx::ModelProto model;
  onnx::OnnxParser parser(text.c_str());
  try {
    const onnx::Common::Status status = parser.Parse(model);
    if (!status.IsOK()) {
      return SyntaxError(text, "ONNX text", status.ErrorMessage());
    }
  } catch (const std::exception&) {
    return SyntaxError(text, "ONNX text",
                       "a number is malformed or out of range before " +
                           parser.GetCurrentPos());
  }
  return OnnxBytes{model.SerializeAsString()};
}

class FirstError : public google::protobuf::io::ErrorCollector {
 public:
  void RecordError(int line, int column, std::string_view message) override {
    if (!text_.empty()) return;
    text_ =
        absl::StrCat("line ", line + 1, ", column ", column + 1, ": ", message);
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

absl::Status ParseMessage(const Content& content,
                          google::protobuf::Message& message) {
  const std::string& bytes = content.bytes;
  const std::string_view name = message.GetDescriptor()->name();
  if (!content.is_text) {
    // Nearly any message parses as any other, with fields left over.
    const bool parsed = message.ParseFromString(bytes);
    const size_t size = message.ByteSizeLong();
    message.DiscardUnknownFields();
    if (parsed && message.ByteSizeLong() == size) return absl::OkStatus();
    return PlanError("it is not a binary ", name,
                     ", or is cut short. If it is text, save it as UTF-8");
  }
  if (content.is_json) {
    const absl::Status status =
        google::protobuf::util::JsonStringToMessage(bytes, &message);
    if (status.ok()) return absl::OkStatus();
    return SyntaxError(bytes, absl::StrCat("the JSON of ", name),
                       status.message());
  }
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.SetRecursionLimit(kMaxNesting);
  if (parser.ParseFromString(bytes, &message)) return absl::OkStatus();
  return SyntaxError(bytes, absl::StrCat("the protobuf text of ", name),
                     error.text());
}

// Field 1 is a model's IR version, which is at least 3, and a Program's format
// version, which is 1.
bool IsBinaryOnnx(const std::string& file, std::string_view bytes) {
  return HasExtension(file, {".onnx"}) ||
         (bytes.size() > 1 && bytes[0] == '\x08' && bytes[1] >= 3);
}

template <typename Parse>
std::invoke_result_t<Parse, Content> ReadWith(const std::string& file,
                                              Parse parse) {
  ASSIGN_OR_RETURN(std::string bytes, sdk::internal::ReadFile(file));
  absl::StatusOr<Content> content = Decode(file, std::move(bytes));
  RETURN_IF_ERROR(WithPrefix(content.status(), file));
  auto parsed = parse(*std::move(content));
  RETURN_IF_ERROR(WithPrefix(parsed.status(), file));
  return parsed;
}

absl::StatusOr<OnnxBytes> ParseOnnx(Content content) {
  if (content.is_text) return ParseOnnxText(content.bytes);
  return OnnxBytes{std::move(content.bytes)};
}

}  // namespace

absl::StatusOr<org::nd4j::ir::OpDescriptorList> ReadOpList(
    const std::string& file) {
  using List = org::nd4j::ir::OpDescriptorList;
  return ReadWith(file, [](const Content& content) -> absl::StatusOr<List> {
    List list;
    RETURN_IF_ERROR(ParseMessage(content, list));
    if (list.oplist().empty()) return PlanError("it lists no ops");
    for (int i = 0; i < list.oplist_size(); ++i) {
      if (!list.oplist(i).name().empty()) continue;
      return PlanError("op number ", i + 1, " has no name");
    }
    return list;
  });
}

absl::StatusOr<OnnxBytes> ReadOnnx(const std::string& file) {
  return ReadWith(file, ParseOnnx);
}

absl::StatusOr<std::variant<v1::Program, OnnxBytes>> ReadRunnable(
    const std::string& file) {
  using Runnable = std::variant<v1::Program, OnnxBytes>;
  return ReadWith(file, [&](Content content) -> absl::StatusOr<Runnable> {
    if (content.is_text ? IsOnnxText(content.bytes)
                        : IsBinaryOnnx(file, content.bytes)) {
      return ParseOnnx(std::move(content));
    }
    v1::Program program;
    RETURN_IF_ERROR(ParseMessage(content, program));
    if (program.outputs().empty()) {
      return PlanError("the Program has no `outputs`");
    }
    return program;
  });
}

absl::StatusOr<google::protobuf::Struct> ReadJsonObject(
    const std::string& file) {
  using Object = google::protobuf::Struct;
  return ReadWith(file, [](const Content& content) -> absl::StatusOr<Object> {
    Object object;
    const absl::Status status =
        google::protobuf::util::JsonStringToMessage(content.bytes, &object);
    if (status.ok()) return object;
    return SyntaxError(content.bytes, "a JSON object", status.message());
  });
}

}  // namespace insitu::cli
