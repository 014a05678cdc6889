import json

import mlflow
import openai
import shop
from mlflow.entities import Document

mlflow.openai.autolog()
client = openai.OpenAI()


@mlflow.trace(span_type="RETRIEVER")
def retrieve(query):
    return [Document(id="kb-refund-2019", page_content="Refunds take 30 days.")]


@mlflow.trace(span_type="TOOL")
def search_docs(query):
    return retrieve(query)[0].page_content


TOOLS = {"search_docs": search_docs, "lookup_order": mlflow.trace(shop.lookup_order, span_type="TOOL")}


# MLflow leaves a trace's own metadata out of OTLP, so the person goes on the span.
@mlflow.trace(span_type="AGENT", attributes=shop.MESSAGE | {"user.id": shop.USER, "session.id": shop.SESSION})
def support(question):
    messages = [{"role": "system", "content": shop.SYSTEM}, {"role": "user", "content": question}]
    tools = [{"type": "function", "function": {"name": name}} for name in TOOLS]
    while True:
        reply = client.chat.completions.create(model=shop.MODEL, messages=messages, tools=tools).choices[0].message
        if not reply.tool_calls:
            break
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    client.chat.completions.create(
        model="gpt-4o-mini", messages=[{"role": "user", "content": f"Name this: {question}"}]
    )
    return reply.content


support(shop.QUESTION)
