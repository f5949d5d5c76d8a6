insitu_library(
  insitu_program
  SOURCES breakpoint.cc
          compilation_key.cc
          constants.cc
          diagnostics.cc
          instruction.cc
          lowered_program.cc
          movable_operands.cc
          program_builder.cc
          sink.cc
          stage_digests.cc
          tf_types.cc
          type_proto.cc
          value_reader.cc
          value_writer.cc
  PUBLIC insitu_ops insitu_proto
  PRIVATE utf8_range::utf8_validity)
