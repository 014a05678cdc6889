"""A fake model, in OpenAI's, Gemini's and Anthropic's protocols, and an OTLP endpoint that keeps what it is sent.

The model asks for each tool in turn and then answers. Each call uses 100 input and 20 output tokens.
"""

import json
import secrets
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

ANSWER = "Order A17 shipped on Monday. Refunds take 30 days."
THOUGHT = "I should check before I reply."
STEPS = [("search_docs", {"query": "refund policy"}), ("lookup_order", {"order_id": "A17"})]
USAGE = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
FAILING_MODEL, TITLE_MODEL = "gpt-4.1", "gpt-4o-mini"


def openai_message(request: dict[str, Any]) -> dict[str, Any]:
    done = sum(message["role"] == "assistant" for message in request["messages"])
    if request["model"] == TITLE_MODEL:
        return {"content": "Order status question"}
    if "Action Input" in json.dumps(request["messages"][0]):  # a ReAct prompt
        if done == len(STEPS):
            return {"content": f"Thought: {THOUGHT}\nAnswer: {ANSWER}"}
        name, arguments = STEPS[done]
        return {"content": f"Thought: {THOUGHT}\nAction: {name}\nAction Input: {json.dumps(arguments)}"}
    if done == len(STEPS) or not request.get("tools"):
        return {"content": ANSWER}
    name, arguments = STEPS[done]
    if request["tools"][-1]["function"]["name"] == "final_answer":  # as smolagents wants it
        name, arguments = "final_answer", {"answer": ANSWER}
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "content": None,
        "tool_calls": [{"index": 0, "id": f"call_{done}", "type": "function", "function": function}],
    }


def openai_reply(request: dict[str, Any]) -> tuple[str, str]:
    message = {"role": "assistant", **openai_message(request)}
    head = {"id": f"chatcmpl-{secrets.token_hex(6)}", "created": 1, "model": request["model"]}
    end = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    if not request.get("stream"):
        whole = {"object": "chat.completion", "choices": [end | {"message": message}], "usage": USAGE}
        return "application/json", json.dumps(head | whole)
    chunks: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": message}]},
        {"choices": [end | {"delta": {}}]},
        {"choices": [], "usage": USAGE},
    ]
    lines = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    return "text/event-stream", "".join(f"data: {line}\n\n" for line in [*lines, "[DONE]"])


def gemini_reply(request: dict[str, Any]) -> tuple[str, str]:
    done = sum(content["role"] == "model" for content in request["contents"])
    parts = [*({"functionCall": {"name": name, "args": arguments}} for name, arguments in STEPS), {"text": ANSWER}]
    content = {"role": "model", "parts": [{"text": THOUGHT, "thought": True}, parts[done]]}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 120}
    reply = {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}
    return "application/json", json.dumps(reply)


def anthropic_reply(request: dict[str, Any]) -> tuple[str, str]:
    done = sum(message["role"] == "assistant" for message in request["messages"])
    uses = [{"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": arguments} for name, arguments in STEPS]
    blocks = [*uses, {"type": "text", "text": ANSWER}]
    reply = {
        "id": f"msg_{secrets.token_hex(6)}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [{"type": "thinking", "thinking": THOUGHT, "signature": "c2ln"}, blocks[done]],
        "stop_reason": "end_turn" if done == len(STEPS) else "tool_use",
        "usage": {"input_tokens": 100, "output_tokens": 20},
    }
    return "application/json", json.dumps(reply)


@contextmanager
def serving() -> Iterator[tuple[str, dict[str, list[bytes]]]]:
    """The server's URL, and the OTLP requests that it has received, by signal."""
    received: dict[str, list[bytes]] = defaultdict(list)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            if self.path in ("/v1/traces", "/v1/logs"):
                received[self.path.removeprefix("/v1/")].append(body)
                self.reply(200, "application/x-protobuf", "")
            elif self.path.endswith(":generateContent"):
                self.reply(200, *gemini_reply(json.loads(body)))
            elif self.path == "/v1/messages":
                self.reply(200, *anthropic_reply(json.loads(body)))
            elif self.path != "/v1/chat/completions" or json.loads(body)["model"] == FAILING_MODEL:
                self.reply(503, "application/json", '{"error": {"message": "overloaded"}}')
            else:
                self.reply(200, *openai_reply(json.loads(body)))

        def reply(self, status: int, content_type: str, text: str) -> None:
            self.send_response(status)
            self.send_header("content-type", content_type)
            self.send_header("content-length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()
