"""Reads and forges audit logs with nothing but the standard library, as docs/audit.md says."""

import hashlib
import json

from cli_support import cli
from worker_files import state_of


def segments_of(worker):
    return sorted((state_of(worker) / "audit").glob("*.jsonl"))


def check_chain(segments):
    """The records, which must make one whole chain."""
    records, head = [], "0" * 64
    for segment in segments:
        for line in segment.read_bytes().split(b"\n")[:-1]:
            record = json.loads(line)
            assert (record["number"], record["previous"]) == (len(records) + 1, head)
            head = hashlib.sha256(line.rpartition(b',"hash":')[0]).hexdigest()
            assert record["hash"] == head
            records.append(record)
    return records


def records_of(worker):
    return check_chain(segments_of(worker))


def seal(record):
    """The line of a record, with a hash that fits it."""
    fields = {key: value for key, value in record.items() if key != "hash"}
    body = json.dumps(fields, separators=(",", ":"))[:-1].encode()
    return b'%s,"hash":"%s"}\n' % (body, hashlib.sha256(body).hexdigest().encode())


def audit(command, config, *words, code=0):
    return cli("audit", command, "--config", config, *words, code=code)


def requests_of(worker, *words):
    return list(map(json.loads, audit("show", worker.config, "--json", *words).splitlines()))
