"""Reads a daemon's HTTP port and its log, as an operator's tools would."""

import base64
import http.client
import json
import os
import re
import shutil
import ssl
import urllib.parse

import pytest
from prometheus_client.parser import text_string_to_metric_families

from consortium import ANY_PORT

HTTP = {"listen": ANY_PORT}
JSON_LOG = {"format": "json"}


def require_program(name):
    """For one from the system's packages, which .ci/run installs."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if path is None:
        missing = pytest.fail if os.environ.get("INSITU_REQUIRE_SYSTEM_TOOLS") else pytest.skip
        missing(f"needs {name}")
    return path


def url_of(daemon):
    return re.findall(r"monitoring at (https?://[^\s\"]+)", daemon.log())[-1]


def fetch(url, method="GET", *, password=None, ca=None, headers=None):
    """The status, the body and the headers. It reaches 0.0.0.0 by loopback."""
    parts = urllib.parse.urlsplit(url.replace("0.0.0.0", "127.0.0.1"))
    headers = dict(headers or {})
    if password is not None:
        headers["Authorization"] = "Basic " + base64.b64encode(f"any:{password}".encode()).decode()
    if parts.scheme == "https":
        context = ssl.create_default_context(cafile=ca)
        connection = http.client.HTTPSConnection(parts.netloc, timeout=60, context=context)
    else:
        connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    try:
        connection.request(method, f"{parts.path}?{parts.query}".rstrip("?"), headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers
    finally:
        connection.close()


def metric_families(daemon):
    status, text, _ = fetch(url_of(daemon) + "metrics")
    assert status == 200
    return list(text_string_to_metric_families(text))


def metric(daemon, name, **labels):
    """By Prometheus's own parser. None if there is no such series."""
    samples = (sample for family in metric_families(daemon) for sample in family.samples)
    return next((s.value for s in samples if s.name == name and s.labels == labels), None)


def log_entries(daemon, message):
    """Fails unless each line of the log is JSON."""
    entries = [json.loads(line) for line in daemon.log().splitlines()]
    return [entry for entry in entries if entry["message"] == message]
