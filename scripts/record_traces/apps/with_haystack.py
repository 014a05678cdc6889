import os

import shop
from haystack import Document, Pipeline, tracing
from haystack.components.agents import Agent
from haystack.components.builders import ChatPromptBuilder
from haystack.components.generators.chat import OpenAIChatGenerator
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
from haystack.dataclasses import ChatMessage
from haystack.document_stores.in_memory import InMemoryDocumentStore
from haystack.tools import create_tool_from_function
from haystack_integrations.tracing.opentelemetry import OpenTelemetryTracer
from openinference.instrumentation.haystack import HaystackInstrumentor
from opentelemetry import trace

shop.set_up_tracing()
if os.environ.get("VARIANT") == "openinference":
    HaystackInstrumentor().instrument()
else:
    tracing.enable_tracing(OpenTelemetryTracer(trace.get_tracer("haystack")))

store = InMemoryDocumentStore()
store.write_documents([Document(id="kb-refund-2019", content="Refunds take 30 days.")])
template = [ChatMessage.from_user("{% for d in documents %}{{ d.content }}{% endfor %}\nQuestion: {{ query }}")]
tools = [create_tool_from_function(function) for function in (shop.search_docs, shop.lookup_order)]
pipeline = Pipeline()
pipeline.add_component("retriever", InMemoryBM25Retriever(store))
pipeline.add_component("prompt", ChatPromptBuilder(template, required_variables="*"))
generator = OpenAIChatGenerator(model=shop.MODEL)
pipeline.add_component("support", Agent(chat_generator=generator, tools=tools, system_prompt=shop.SYSTEM))
pipeline.connect("retriever.documents", "prompt.documents")
pipeline.connect("prompt.prompt", "support.messages")
with shop.request({"user.id": shop.USER, "session.id": shop.SESSION}):
    pipeline.run({"retriever": {"query": shop.QUESTION}, "prompt": {"query": shop.QUESTION}})
