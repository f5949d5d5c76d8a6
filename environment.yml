# The compiler and C++ libraries. Python's packages are in requirements-dev.txt.
channels: [conda-forge]
dependencies:
  - gxx_linux-64=14
  - cmake=4
  - ninja=1.13
  - ccache=4
  - mold=2
  - libgrpc=1.82.1
  - libprotobuf=7.35.1
  - libabseil=20260526.0
  - openssl=3
  - libiconv=1
  - libonnx=1.22.0
  - onnxruntime-cpp=1.24.2=*cpu
  - libarrow=25.0.0=*cpu
  - libarrow-compute=25.0.0
  - libparquet=25.0.0
  - libopenblas=0.3.34=pthreads*
  - openblas=0.3.34
  - libhwy=1.4.0
  - eigen=5.0.1
  - libboost-headers=1.91.0
  - cli11=2.7
  - yaml-cpp=0.8.0
  - gtest=1.18
  - grpcurl=1.9
  - python=3.12
