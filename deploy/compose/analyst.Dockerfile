# Python with the SDK and the examples, for a machine that has only Docker.
ARG BASE=python:3.12-slim
FROM ${BASE}
COPY client/python /tmp/sdk
RUN python -m pip install --no-cache-dir /tmp/sdk "statsmodels>=0.14" && rm -r /tmp/sdk
COPY examples/*.py /examples/
RUN chmod -R a+rX /examples
ENV HOME=/tmp PYTHONUNBUFFERED=1
USER 10001:10001
CMD ["python"]
