"""For a trace with no conversation in it, the setting that makes its library record one."""

from collections.abc import Iterable

from otel_feedback.model.spans import DetailedSpan

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_ON_SPANS = f"set {_CAPTURE}=SPAN_ONLY"
_AS_LOGS = (
    f"set {_CAPTURE}=true, and export logs to this server as well as traces."
    " Under the latest GenAI conventions, set it to SPAN_ONLY instead"
)
_VERCEL = ("The Vercel AI SDK", "leave recordInputs and recordOutputs on in the call's telemetry options")
_OPENLLMETRY = ("OpenLLMetry", "set TRACELOOP_TRACE_CONTENT=true")
_BY_ATTRIBUTE = {
    "gcp.vertex.agent.llm_request": ("Google ADK", "set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true"),
    "ai.operationId": _VERCEL,
    "traceloop.span.kind": _OPENLLMETRY,
    "openinference.span.kind": (
        "OpenInference",
        "unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and the other OPENINFERENCE_HIDE_ variables",
    ),
}
_BY_SCOPE = {
    "gcp.vertex.agent": ("Google ADK", _ON_SPANS),
    "opentelemetry.instrumentation.openai_v2": ("OpenTelemetry's OpenAI instrumentation", _AS_LOGS),
    "opentelemetry.instrumentation.google_genai": ("OpenTelemetry's Google GenAI instrumentation", _ON_SPANS),
    "opentelemetry.instrumentation.openai.v1": _OPENLLMETRY,
    "opentelemetry.instrumentation.anthropic": _OPENLLMETRY,
    "openlit": ("OpenLIT", f"leave capture_message_content on in openlit.init, and unset {_CAPTURE}"),
    "litellm": ("LiteLLM", f"{_ON_SPANS}, and leave turn_off_message_logging off"),
    "pydantic-ai": ("Pydantic AI", "pass include_content=True in its InstrumentationSettings"),
    "strands.telemetry.tracer": ("Strands", "take gen_ai_unredacted_attributes out of OTEL_SEMCONV_STABILITY_OPT_IN"),
    "langsmith": ("LangSmith", "unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS"),
    "langfuse-sdk": (
        "Langfuse",
        "leave capture_input and capture_output on, and unset LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED",
    ),
    "@mastra/otel-exporter": ("Mastra", "leave hideInput and hideOutput off in tracingOptions"),
    "gen_ai": _VERCEL,
}
_OTHER = f"The trace holds no conversation. With most OpenTelemetry instrumentations, {_AS_LOGS}."


def content_hint(spans: Iterable[DetailedSpan]) -> str:
    """`spans` are the model call's and those above it, the nearest first."""
    listed = list(spans)
    known = [advice for key, advice in _BY_ATTRIBUTE.items() if any(key in span.attributes for span in listed[:2])]
    if listed[0].name.startswith("haystack."):  # the application chooses its scope
        known.append(("Haystack", "set HAYSTACK_CONTENT_TRACING_ENABLED=true"))
    scopes = [span.details().scope_name for span in listed]
    known += filter(None, (_BY_SCOPE.get(scope) or _BY_SCOPE.get(scope.partition(".")[0]) for scope in scopes))
    return "{} recorded no conversation. To record it, {}.".format(*known[0]) if known else _OTHER
