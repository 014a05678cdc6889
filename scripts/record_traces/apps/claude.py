"""A tool loop around Anthropic's client, with no framework."""

import os

import shop
from anthropic import Anthropic


def answer():
    client = Anthropic(base_url=os.environ["MODEL_URL"], api_key="unused")
    settings = {"model": "claude-sonnet-4-5", "max_tokens": 99, "metadata": {"user_id": shop.USER}}
    messages = [{"role": "user", "content": shop.QUESTION}]
    with shop.request():
        while True:
            reply = client.messages.create(system=shop.SYSTEM, messages=messages, **settings)
            if (use := reply.content[-1]).type != "tool_use":
                return
            result = {"type": "tool_result", "tool_use_id": use.id, "content": getattr(shop, use.name)(**use.input)}
            messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": [result]}]
