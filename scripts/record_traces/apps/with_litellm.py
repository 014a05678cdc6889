import asyncio
import os

import litellm
import shop


async def main():
    models = [
        {"model_name": name, "litellm_params": {"model": f"openai/{name}", "api_base": os.environ["OPENAI_BASE_URL"]}}
        for name in ("gpt-4.1", shop.MODEL)
    ]
    router = litellm.Router(model_list=models, fallbacks=[{"gpt-4.1": [shop.MODEL]}], num_retries=0)
    messages = [{"role": "system", "content": shop.SYSTEM}, {"role": "user", "content": shop.QUESTION}]
    with shop.request():
        await router.acompletion(model="gpt-4.1", messages=messages, user=shop.USER)
        await asyncio.sleep(2)  # LiteLLM records a call in the background


shop.set_up_tracing()
litellm.callbacks = ["otel"]
asyncio.run(main())
