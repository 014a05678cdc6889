"""A streaming chat with thumbs under each answer. The model is scripted, so it needs no key.

export FEEDBACK_SIGNING_KEY=$(openssl rand -hex 32)
otel-feedback serve --config examples/chat/otel-feedback.yaml &
python examples/chat/app.py
"""

import argparse
import asyncio
import json
import os
import socket
import time
import uuid
from collections import defaultdict
from html import escape
from importlib.resources import files
from pathlib import Path

import uvicorn
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from otel_feedback import FeedbackRecorder

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--server", default="http://127.0.0.1:4318", help="otel-feedback's HTTP port")
parser.add_argument("--port", type=int, default=8000)
options = parser.parse_args()
signing_key = os.environ.get("FEEDBACK_SIGNING_KEY") or parser.error("set FEEDBACK_SIGNING_KEY; see --help")

REASONS = ["Wrong", "Not what I asked", "Too long"]


class PatientExporter(OTLPSpanExporter):
    """The stock exporter drops spans after ten seconds of outage. In production, a Collector's queue keeps them."""

    def export(self, spans):
        deadline = time.monotonic() + 600
        while (result := super().export(spans)) is SpanExportResult.FAILURE and time.monotonic() < deadline:
            time.sleep(1)
        return result


provider = TracerProvider(resource=Resource.create({"service.name": "example-chat"}))
exporter = PatientExporter(f"{options.server}/v1/traces")
provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=200))
tracer = provider.get_tracer("example-chat")
feedback = FeedbackRecorder(provider, endpoint=options.server, signing_key=signing_key)

conversations = defaultdict(list)  # stands for the app's database, in which each user has one thread


def user_of(request):
    """Stands for the app's own sign-in."""
    return request.cookies.get("example_user", "guest")


def message(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


async def scripted_model(turns, question, parent):
    earlier = [said for asked, answer, _ in turns for said in (message("user", asked), message("assistant", answer))]
    answer = f"You asked: “{question}”. Have you tried turning it off and on again?"
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "scripted-1",
        "gen_ai.input.messages": json.dumps([*earlier, message("user", question)]),
        "gen_ai.output.messages": json.dumps([message("assistant", answer)]),
    }
    with tracer.start_span("chat scripted-1", trace.set_span_in_context(parent), attributes=attributes):
        for word in answer.split():
            await asyncio.sleep(0.02)
            yield f"{word} "


async def answer_parts(user, question):
    """The parts of a Vercel AI SDK UI message stream."""
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "help-desk",
        "gen_ai.conversation.id": f"thread-of-{user}",
        "user.id": user,
    }
    # A generator hands control back at each yield, so its span is passed along rather than made current.
    with tracer.start_span("invoke_agent help-desk", attributes=attributes) as span:
        metadata = feedback.message_metadata(author=user, reasons=REASONS, span=span)
        yield feedback.stream_start(metadata)
        yield {"type": "text-start", "id": "text"}
        answer = ""
        async for word in scripted_model(conversations[user], question, span):
            answer += word
            yield {"type": "text-delta", "id": "text", "delta": word}
        yield {"type": "text-end", "id": "text"}
        conversations[user].append((question, answer, feedback.current_context(span)))
    yield {"type": "finish"}


async def chat(request):
    parts = (await request.json())["messages"][-1]["parts"]
    question = "".join(part["text"] for part in parts if part["type"] == "text")

    async def events():
        async for part in answer_parts(user_of(request), question):
            yield f"data: {json.dumps(part)}\n\n"
        yield "data: [DONE]\n\n"

    headers = {"x-vercel-ai-ui-message-stream": "v1"}
    return StreamingResponse(events(), headers=headers, media_type="text/event-stream")


async def history(request):
    """Tokens expire, so a recalled message gets a new one from the context stored with it."""
    user = user_of(request)
    turns = []
    for question, answer, context in conversations[user]:
        token = feedback.token("thumbs", author=user, reasons=REASONS, context=context)
        turns.append({"question": question, "answer": answer, "token": token})
    return JSONResponse(turns)


async def buttons(request):
    """Served from here, the buttons also load while the feedback server is down."""
    script = files("otel_feedback.browser").joinpath("feedback-buttons.js").read_bytes()
    return Response(script, media_type="text/javascript")


async def page(request):
    html = Path(__file__).with_name("index.html").read_text(encoding="utf-8")
    response = HTMLResponse(html.replace("{{server}}", escape(options.server)))
    if "example_user" not in request.cookies:
        response.set_cookie("example_user", f"user-{uuid.uuid4().hex[:8]}", httponly=True)
    return response


routes = [
    Route("/", page),
    Route("/feedback-buttons.js", buttons),
    Route("/api/chat", chat, methods=["POST"]),
    Route("/api/history", history),
]
listener = socket.create_server(("127.0.0.1", options.port))
print(f"Chat at http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(Starlette(routes=routes), log_level="warning")).run([listener])
