"""Anthropic's client adds spans of its own: inside OpenInference's, and beside OpenLLMetry's."""

import os

import claude
import shop

if os.environ.get("VARIANT") == "openinference":
    from openinference.instrumentation.anthropic import AnthropicInstrumentor
else:
    from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor

shop.set_up_tracing()
AnthropicInstrumentor().instrument()
claude.answer()
