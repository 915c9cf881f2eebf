"""Emit OpenTelemetry spans by the GenAI conventions, if the host uses OpenTelemetry.

The spans hold counts, and never content.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .usage import Usage

Annotate = Callable[[dict[str, Any]], None]


def current() -> Any:
    """Return the caller's trace context, to be handed to a review's thread."""
    context = sys.modules.get("opentelemetry.context")
    return context.get_current() if context else None


@contextmanager
def span(operation: str, target: str, attributes: dict[str, Any], parent: Any = None) -> Iterator[Annotate]:
    # A host that traces has imported OpenTelemetry already. For any other host, importing it would waste
    # time.
    if not (trace := sys.modules.get("opentelemetry.trace")):
        yield lambda _attributes: None
        return
    with trace.get_tracer("memagent").start_as_current_span(
        f"{operation} {target}",
        context=parent,
        kind=trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
        attributes={"gen_ai.operation.name": operation} | attributes,
        record_exception=False,
        set_status_on_exception=False,
    ) as started:

        def annotate(more: dict[str, Any]) -> None:
            started.set_attributes(more)
            if "error.type" in more:
                started.set_status(trace.StatusCode.ERROR)

        try:
            yield annotate
        except Exception as error:
            annotate({"error.type": type(error).__name__})
            raise


def of_usage(usage: Usage) -> dict[str, int]:
    return {
        "gen_ai.usage.input_tokens": usage.fresh_tokens + usage.cached_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_write.input_tokens": usage.written_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
    }
