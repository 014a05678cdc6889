import shop
from openinference.instrumentation.smolagents import SmolagentsInstrumentor
from smolagents import OpenAIServerModel, ToolCallingAgent

shop.set_up_tracing()
SmolagentsInstrumentor().instrument()
with shop.request():
    ToolCallingAgent(name="support", tools=[], model=OpenAIServerModel(shop.MODEL), verbosity_level=-1).run(
        shop.QUESTION
    )
