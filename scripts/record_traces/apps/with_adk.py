import asyncio
import os

import shop
from google.adk.agents import Agent, SequentialAgent
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner
from google.genai import types


async def main():
    model = Gemini(model="gemini-2.5-flash", base_url=os.environ["MODEL_URL"])
    agent = Agent(name="support", model=model, instruction=shop.SYSTEM, tools=[shop.search_docs, shop.lookup_order])
    if os.environ.get("VARIANT") == "sub-agents":
        agent = SequentialAgent(name="support", sub_agents=[agent.clone({"name": name}) for name in ("draft", "edit")])
    runner = InMemoryRunner(agent, app_name="shop")
    await runner.session_service.create_session(app_name="shop", user_id=shop.USER, session_id=shop.SESSION)
    question = types.Content(role="user", parts=[types.Part(text=shop.QUESTION)])
    with shop.request():
        async for _ in runner.run_async(user_id=shop.USER, session_id=shop.SESSION, new_message=question):
            pass


shop.set_up_tracing()
asyncio.run(main())
