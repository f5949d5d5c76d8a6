# The Java that SystemDS is made for.
channels: [conda-forge]
dependencies:
  - openjdk=17
