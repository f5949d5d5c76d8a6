#include "common/program/value_codec.h"

#include <memory>
#include <string>

#include "common/program/type_proto.h"
#include "google/protobuf/text_format.h"
#include "tests/support/matchers.h"

namespace insitu {
namespace {

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

std::string WireOf(const Value& value) {
  v1::Value proto;
  EXPECT_THAT(ValueWriter(int64_t{1} << 30).Add(value, proto), IsOk());
  return proto.SerializeAsString();
}

struct KindCase {
  std::string name;
  Value value;
  std::string type;  // As ONNX writes it.
};

std::vector<KindCase> Kinds() {
  const Tensor floats = Tensor::Vector<float>({1.5, -2});
  const Tensor names = Tensor::Vector<std::string>({"", "Zürich"});
  const Map map = {.keys = names, .values = {floats, floats}};
  const auto declared = std::make_shared<onnx::TypeProto>(
      FromText<onnx::TypeProto>("tensor_type { elem_type: 9 }"));
  const std::string map_type =
      "map_type { key_type: 8 value_type { tensor_type { elem_type: 1 } } }";
  return {
      {"strings", names,
       "tensor_type { elem_type: 8 shape { dim { dim_value: 2 } } }"},
      {"sparse", SparseTensor{{5}, floats, Tensor::Vector<int64_t>({0, 4})},
       "sparse_tensor_type { elem_type: 1 shape { dim { dim_value: 5 } } }"},
      {"map", map, map_type},
      {"sequence_of_maps", Sequence{.elements = {map, map}},
       "sequence_type { elem_type { " + map_type + " } }"},
      {"empty_sequence", Sequence{declared},
       "sequence_type { elem_type { tensor_type { elem_type: 9 } } }"},
      {"optional_map", Optional{.value = std::make_shared<Value>(map)},
       "optional_type { elem_type { " + map_type + " } }"},
      {"empty_optional", Optional{declared},
       "optional_type { elem_type { tensor_type { elem_type: 9 } } }"},
      {"table",
       Table{{{{"n", ColumnKind::kInteger, "int32"},
               Tensor::Vector<int64_t>({7, 0}),
               Tensor::Vector<bool>({false, true})}}},
       R"(opaque_type { domain: "insitu" name: "table" })"},
  };
}

TEST(ValueCodec, EveryKindSurvivesInlineAndInChunks) {
  for (const KindCase& kind : Kinds()) {
    for (int64_t inline_bytes : {int64_t{0}, int64_t{10}, kChunkBytes}) {
      SCOPED_TRACE(kind.name + " " + std::to_string(inline_bytes));
      ValueWriter writer(inline_bytes);
      ValueProtos protos;
      ASSERT_THAT(writer.AddAll({kind.value}, protos), IsOk());
      ValueReader reader = ValueReader::Start(protos).value();
      for (std::string chunk; writer.has_chunks();) {
        writer.NextChunk(chunk);
        ASSERT_THAT(reader.AddChunk(chunk), IsOk());
      }
      const Value received = std::move(reader).Finish().value().at(0);
      EXPECT_EQ(WireOf(received), WireOf(kind.value));
      EXPECT_EQ(TypeOf(received).SerializeAsString(),
                FromText<onnx::TypeProto>(kind.type).SerializeAsString());
    }
  }
}

TEST(ValueCodec, BytesAreLittleEndianRowMajorAndLengthPrefixed) {
  const Tensor transposed =
      Tensor::Of<int16_t>({2, 2}, {1, 2, 3, 256}).Permuted({1, 0});
  EXPECT_EQ(WireOf(transposed),
            FromText<v1::Value>(R"(tensor { data_type: 5 dims: [2, 2]
                raw_data: "\1\0\3\0\2\0\0\1" })")
                .SerializeAsString());
  EXPECT_EQ(
      WireOf(Tensor::Scalar<std::string>("ab")),
      FromText<v1::Value>(R"(tensor { data_type: 8 raw_data: "\2\0\0\0ab" })")
          .SerializeAsString());
}

TEST(ValueCodec, MalformedValuesAreNamedErrors) {
  const std::string one = R"({ data_type: 2 dims: 1 raw_data: "a" })";
  std::string deep = "tensor " + one;
  for (int i = 0; i <= kMaxValueDepth; ++i) {
    deep.insert(0, "optional { value { ").append(" } }");
  }
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "no kind"},
      {R"(tensor { data_type: 11 dims: 2 raw_data: "abc" })", "3 bytes"},
      {"tensor { data_type: 99 }", "element type 99"},
      {"tensor { data_type: 1 dims: -1 }", "negative"},
      {"tensor { data_type: 1 dims: [4294967296, 4294967296] }", "2^44"},
      {R"(tensor { data_type: 8 raw_data: "\7\0\0\0ab" })", "lengths"},
      {"tensor { data_type: 2 dims: 9 chunked_bytes: 9 }", "must be inline"},
      {"sequence {}", "element type"},
      {"sequence { elements { tensor " + one +
           " } elements { tensor { data_type: 1 dims: 0 } } }",
       "another type"},
      {"map { keys " + one + " }", "key for each value"},
      {"sparse_tensor { dims: 1 values " + one +
           R"( indices { data_type: 7 dims: 1 raw_data: "\1\0\0\0\0\0\0\0" } })",
       "out of bounds"},
      {deep, "nested"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(DecodeInline(FromText<v1::Value>(text)).status(),
                StatusIs(StatusCode::kInvalidArgument, HasSubstr(message)))
        << text;
  }
}

TEST(ValueCodec, ChunksMustAddUpToWhatWasAnnounced) {
  ValueProtos protos;
  protos.Add(
      FromText<v1::Value>("tensor { data_type: 2 dims: 4 chunked_bytes: 4 }"));
  ValueReader reader = ValueReader::Start(protos).value();
  EXPECT_THAT(reader.AddChunk("abc"), IsOk());
  EXPECT_THAT(reader.AddChunk("de"), StatusIs(StatusCode::kInvalidArgument));
  EXPECT_THAT(std::move(reader).Finish().status(),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("ended")));
}

}  // namespace
}  // namespace insitu
