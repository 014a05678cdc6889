"""An application as docs/getting-started.md finds it: OpenAI's client under OpenInference, with an exporter of its own.

The model is a stand-in on loopback.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from openai import OpenAI
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "It is Lyon."}}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"id": "reply-1", "model": request["model"], "choices": [choice]}).encode())


model = HTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=model.serve_forever, daemon=True).start()

trace.set_tracer_provider(TracerProvider())
trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter()))
OpenAIInstrumentor().instrument()
client = OpenAI(base_url=f"http://127.0.0.1:{model.server_port}", api_key="unused")


def ask_model(question):
    reply = client.chat.completions.create(model="model-2", messages=[{"role": "user", "content": question}])
    return reply.choices[0].message.content
