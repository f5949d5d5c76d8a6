"""The op descriptors, generated from proto/insitu/nd4j."""
