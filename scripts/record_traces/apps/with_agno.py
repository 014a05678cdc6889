import shop
from agno.agent import Agent
from agno.models.openai import OpenAIChat
from openinference.instrumentation.agno import AgnoInstrumentor

shop.set_up_tracing()
AgnoInstrumentor().instrument()
tools = [shop.search_docs, shop.lookup_order]
agent = Agent(name="support", model=OpenAIChat(shop.MODEL), instructions=shop.SYSTEM, tools=tools, telemetry=False)
with shop.request():
    list(agent.run(shop.QUESTION, stream=True, user_id=shop.USER, session_id=shop.SESSION))
