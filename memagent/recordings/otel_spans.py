"""Read OpenTelemetry's spans and log records, from OTLP JSON or from the SDKs' console exporters.

Node's console exporter prints JavaScript rather than JSON, and so cannot be read.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..wire.shapes import Json, nested, objects
from .records import epoch

_ENVELOPES = ["resourcespans", "batches", "scopespans", "instrumentationlibraryspans", "spans"]
_ENVELOPES += ["resourcelogs", "scopelogs", "logrecords"]


@dataclass
class SpanEvent:
    name: str
    attributes: Json
    body: Any = None
    time: float | None = None


@dataclass
class Span:
    trace: str
    id: str
    parent: str = ""
    attributes: Json = field(default_factory=dict)
    events: list[SpanEvent] = field(default_factory=list)  # these include the span's log records
    start: float | None = None
    end: float | None = None
    failed: bool = False


def spans_in(document: Any) -> list[Span]:
    """Return a document's spans. A log record whose span is not in the file gets a span of its own."""
    spans: dict[tuple[str, str], Span] = {}
    logs: list[tuple[tuple[str, str], SpanEvent]] = []
    for record in _records(document):
        context = _plain(record.get("context") or record.get("spancontext") or record)
        key = _id(context.get("traceid")), _id(context.get("spanid") or context.get("id"))
        if record.keys() & {"body", "eventname", "severitynumber", "observedtimeunixnano", "hrtime"}:
            logs.append((key, _event(record)))
        else:
            spans[key] = _span(key, record)
    for key, event in logs:
        spans.setdefault(key, Span(*key, start=event.time)).events.append(event)
    return list(spans.values())


def _records(value: Any) -> Iterator[Json]:
    for item in value if isinstance(value, list) else [value]:
        record = _plain(item)
        if envelopes := [record[key] for key in _ENVELOPES if isinstance(record.get(key), list)]:
            yield from _records([inner for envelope in envelopes for inner in envelope])
        elif isinstance(item, list):
            yield from _records(item)
        elif _is_record(record):
            yield record


def _is_record(record: Json) -> bool:
    traced = record.keys() & {"traceid", "spancontext", "severitynumber"} or nested(
        record, "context", "trace_id"
    )
    return bool(traced and record.keys() & {"attributes", "body", "starttimeunixnano"})


def _plain(record: Any) -> Json:
    """Lower-case a record's keys and drop underscores, as SDKs write `trace_id`, `traceId` or `TraceID`."""
    items = record.items() if isinstance(record, dict) else ()
    return {key.replace("_", "").lower(): value for key, value in items}


def _id(value: Any) -> str:
    text = str(value or "").removeprefix("0x")
    return text if text.strip("0") else ""


def _span(key: tuple[str, str], record: Json) -> Span:
    parent = _plain(record.get("parentspancontext") or record.get("parent")).get("spanid")
    status = _plain(record.get("status"))
    code = str(status.get("code") or status.get("statuscode")).upper()
    return Span(
        *key,
        _id(parent or record.get("parentspanid") or record.get("parentid")),
        _attributes(record.get("attributes")),
        [_event(_plain(event)) for event in objects(record.get("events"))],
        _time(record, "starttimeunixnano", "starttime", "timestamp"),
        _time(record, "endtimeunixnano", "endtime", "timestamp"),
        code == "2" or code.endswith("ERROR"),
    )


def _event(record: Json) -> SpanEvent:
    attributes = _attributes(record.get("attributes"))
    name = record.get("eventname") or attributes.get("event.name") or record.get("name") or ""
    time = _time(record, "timeunixnano", "timestamp", "hrtime", "observedtimeunixnano", "observedtimestamp")
    return SpanEvent(name, attributes, _value(record.get("body")), time)


def _time(record: Json, *keys: str) -> float | None:
    """Return the first valid time under these keys. JavaScript writes one as [seconds, nanoseconds]."""
    stamps = (t[0] + t[1] / 1e9 if isinstance(t := record.get(key), list) else t for key in keys)
    return next(filter(None, map(epoch, stamps)), None)


def _attributes(pairs: Any) -> Json:
    if isinstance(pairs, dict):
        return pairs
    return {pair["key"]: _value(pair.get("value")) for pair in map(_plain, objects(pairs))}


def _value(value: Any) -> Any:
    """Unwrap a value, which OTLP and Go's exporter write together with its type."""
    wrapped = _plain(value)
    if wrapped.keys() == {"type", "value"}:
        return wrapped["value"]
    if wrapped.keys() == {"kvlistvalue"}:
        return _attributes(nested(wrapped, "kvlistvalue", "values"))
    if wrapped.keys() == {"arrayvalue"}:
        return [_value(item) for item in nested(wrapped, "arrayvalue", "values") or ()]
    if len(wrapped) == 1 and (kind := next(iter(wrapped))).endswith("value"):
        return wrapped[kind]
    return None if value == {} else value
