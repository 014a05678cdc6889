import shop
from strands import Agent, tool
from strands.models.openai import OpenAIModel


@tool
def lookup_order(order_id: str) -> str:
    """Find an order."""
    raise TimeoutError("the order service is down")


shop.set_up_tracing()
agent = Agent(
    name="support",
    model=OpenAIModel(model_id=shop.MODEL),
    system_prompt=shop.SYSTEM,
    tools=[tool(shop.search_docs), lookup_order],
    trace_attributes={"user.id": shop.USER, "session.id": shop.SESSION},
    callback_handler=None,
)
with shop.request():
    agent(shop.QUESTION)
