"""Where each library keeps a span's input and output, and the words that its messages use."""

import re
from collections.abc import Mapping
from typing import NamedTuple


class Side(NamedTuple):
    """The input or the output of a span."""

    role: str  # who speaks, where the content does not say
    keys: tuple[str, ...]  # in order of preference; one that ends in a dot is a list spread over attributes
    events: Mapping[str, str]  # events and log records of the retired conventions, with their speakers


_HAYSTACK_SPANS = ("component", "agent", "agent.step.llm", "agent.step.tool")
INPUT = Side(
    "user",
    (
        "gen_ai.input.messages",
        "gen_ai.tool.call.arguments",
        "llm.input_messages.",
        "gen_ai.prompt.",
        "gen_ai.prompt",
        "ai.prompt.messages",
        "ai.prompt",
        "ai.toolCall.args",
        "mastra.{type}.input",
        "pydantic_ai.all_messages",
        "langfuse.observation.input",
        "langfuse.trace.input",
        "traceloop.entity.input",
        "mlflow.spanInputs",
        "gcp.vertex.agent.tool_call_args",
        "gcp.vertex.agent.llm_request",
        *(f"haystack.{kind}.input" for kind in _HAYSTACK_SPANS),
        "haystack.pipeline.input_data",
        "lk.chat_ctx",
        "lk.user_input",
        "lk.function_tool.arguments",
        "gen_ai.retrieval.query.text",
        "input.value",
    ),
    {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
    | {"gen_ai.content.prompt": "user"},
)
OUTPUT = Side(
    "assistant",
    (
        "gen_ai.output.messages",
        "gen_ai.tool.call.result",
        "llm.output_messages.",
        "gen_ai.completion.",
        "gen_ai.completion",
        "ai.response.text",
        "ai.response.object",
        "ai.response.toolCalls",
        "ai.toolCall.result",
        "mastra.{type}.output",
        "final_result",
        "langfuse.observation.output",
        "langfuse.trace.output",
        "traceloop.entity.output",
        "mlflow.spanOutputs",
        "gcp.vertex.agent.tool_response",
        "gcp.vertex.agent.llm_response",
        *(f"haystack.{kind}.output" for kind in _HAYSTACK_SPANS),
        "haystack.pipeline.output_data",
        "lk.response.text",
        "lk.function_tool.output",
        "gen_ai.retrieval.documents",
        "retrieval.documents.",
        "output.value",
    ),
    {"gen_ai.choice": "assistant", "gen_ai.content.completion": "assistant"},
)
SYSTEM = Side("system", ("gen_ai.system_instructions",), {})
VERBATIM = frozenset(("ai.response.text", "ai.response.object", "final_result", "lk.response.text"))
"""Attributes that hold the answer itself, even if it is JSON."""
DETAILS_EVENT = "gen_ai.client.inference.operation.details"
"""An event or a log record that holds content in the attributes that a span would."""
EVENT_CONTENT = ("content", "message", "gen_ai.prompt", "gen_ai.completion", "gen_ai.event.content")
WITHHELD = frozenset(("<elided>", "__REDACTED__", "[REDACTED]", "redacted-by-litellm"))
"""What libraries write in place of content when capture is off."""
OBJECT_REPR = re.compile(r"<[\w.]+ object\b[^<>]{0,200}>|\[object \w+\]")
CONSTRUCTOR_REPR = re.compile(r"[A-Z]\w+\((?:\s*\w+=.*(?:\)|\.\.\.)|\))", re.DOTALL)
"""What libraries write for a value that they cannot serialize."""

ROLE_OF = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    "developer": "system",
    "human": "user",
    "ai": "assistant",
    "aimessagechunk": "assistant",
    "model": "assistant",
    "function": "tool",
    "tool-call": "assistant",
    "tool-response": "tool",
}
ENVELOPES = (
    *("messages", "message", "choices", "generations", "candidates", "contents"),  # of model APIs
    *("inputs", "outputs", "update", "kwargs", "data", "replies", "raw"),  # of decorators and frameworks
    *("prompt", "input", "question", "query", "task", "output", "answer"),  # of applications
)
"""Keys under which an object may hold the messages."""
MESSAGE_ENVELOPES = ("content", "items")
"""Likewise, but only where what they hold states its role."""
SYSTEM_PROMPT = ("system", "system_instruction", "systemInstruction", "instructions")
MESSAGE_BODY = ("parts", "content", "contents", "blocks", "text")
MESSAGE_CALLS = ("tool_calls", "toolCalls")

TEXT, HIDDEN, CALL, RESULT, MEDIA = "text", "hidden", "call", "result", "media"
PART_TYPES = {
    **dict.fromkeys(("text", "input_text", "output_text", "refusal"), TEXT),
    **dict.fromkeys(("reasoning", "thinking", "redacted_thinking", "redacted-reasoning", "step-start"), HIDDEN),
    **dict.fromkeys(("tool_call", "tool-call", "tool_use", "function_call"), CALL),
    **dict.fromkeys(("server_tool_use", "mcp_tool_use", "server_tool_call", "web_search_call"), CALL),
    **dict.fromkeys(("tool_call_response", "tool-result", "tool_result", "server_tool_call_response"), RESULT),
    **dict.fromkeys(("function_call_output", "function_response"), RESULT),
    **dict.fromkeys(("image", "image_url", "input_image", "input_audio", "input_file", "blob"), MEDIA),
}
"""What a part is, by its `type`. Anthropic's many `…_tool_result` are results too."""
PART_KEYS = {
    **dict.fromkeys(("tool_call", "function", "function_call", "functionCall", "toolUse"), CALL),
    **dict.fromkeys(("executable_code", "executableCode", "server_tool_call"), CALL),
    **dict.fromkeys(("function_response", "functionResponse", "toolResult", "tool_call_result"), RESULT),
    **dict.fromkeys(("code_execution_result", "codeExecutionResult", "server_tool_call_response"), RESULT),
    **dict.fromkeys(("reasoningContent", "reasoning", "cachePoint"), HIDDEN),
    **dict.fromkeys(("inline_data", "inlineData", "file_data", "fileData"), MEDIA),
    **dict.fromkeys(("image", "document", "video", "audio"), MEDIA),
    **dict.fromkeys(("message_content", "guardContent", "citationsContent"), TEXT),
    "origin": RESULT,  # the call, inside Haystack's result
}
"""What a part with no `type` is, by the key that holds its object, as in Gemini and Bedrock."""
THOUGHT_SIGNATURES = ("thought_signature", "thoughtSignature")
PART_TEXT = ("text", "content", "refusal")
MEDIA_TYPE = ("modality", "mime_type", "mimeType")
CALL_ID = ("tool_call_id", "toolCallId", "tool_use_id", "toolUseId", "call_id", "id")
CALL_NAME = ("name", "toolName", "tool_name")
CALL_ARGUMENTS = ("arguments", "args", "input", "code", "action")
CALL_RESULT = ("response", "result", "output", "content")
DOCUMENT_ID = ("id", "id_", "doc_id", "document_id")
DOCUMENT_SOURCE = (*DOCUMENT_ID, "doc_uri", "source")
"""In a document's metadata, for one that has no id."""
