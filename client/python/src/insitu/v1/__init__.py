"""The messages of the protocol, generated from proto/insitu/v1."""
