import asyncio
import os

import shop
from llama_index.core.agent.workflow import FunctionAgent, ReActAgent
from llama_index.llms.openai import OpenAI
from openinference.instrumentation import using_attributes
from openinference.instrumentation.llama_index import LlamaIndexInstrumentor


async def main():
    kind = ReActAgent if os.environ.get("VARIANT") == "react" else FunctionAgent
    llm = OpenAI(model=shop.MODEL, api_base=os.environ["OPENAI_BASE_URL"])
    agent = kind(name="support", llm=llm, system_prompt=shop.SYSTEM, tools=[shop.search_docs, shop.lookup_order])
    with shop.request(), using_attributes(user_id=shop.USER, session_id=shop.SESSION):
        await agent.run(shop.QUESTION)
    await asyncio.sleep(1)  # the instrumentor ends streamed spans from a queue


shop.set_up_tracing()
LlamaIndexInstrumentor().instrument()
asyncio.run(main())
