from otel_feedback.context.messages import Message, ToolCall, ToolResult
from otel_feedback.context.placeholders import fill_placeholders


def test_uses_fill_in_order_and_a_tool_whose_span_is_missing_keeps_its_placeholders():
    uses = [(ToolCall(None, name, text), ToolResult(None, name, text)) for name, text in ("a1", "b2", "a3")]
    asking = Message("assistant", "Let me see.[tool: a][tool: b][tool: b][tool: a]")
    assert fill_placeholders([asking], uses) == [
        Message("assistant", "Let me see.[tool: b][tool: b]", [uses[0][0], uses[2][0]])
    ]
