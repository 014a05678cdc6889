"""A model fails and a fallback answers. Then a second agent names the chat."""

import shop
from openai import AsyncOpenAI
from pydantic_ai import Agent
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

shop.set_up_tracing()
Agent.instrument_all()
provider = OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0))
failing, main, small = (OpenAIChatModel(name, provider=provider) for name in ("gpt-4.1", shop.MODEL, "gpt-4o-mini"))
with shop.request():
    answer = Agent(FallbackModel(failing, main), name="support").run_sync(shop.QUESTION).output
    Agent(small, name="namer", instructions="Summarize this chat in 3 to 5 words.").run_sync(answer)
