"""A pydantic-ai agent, steered in sync and async runs. Set OPENAI_API_KEY and OPENAI_MODEL."""

import asyncio
import os

from openai import AsyncOpenAI
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from steerer.proxy import wrap


def steered_agent():
    """An async client belongs to one event loop, so each run below has its own."""
    provider = OpenAIProvider(openai_client=wrap(AsyncOpenAI(), emotion="joy"))
    return Agent(OpenAIChatModel(os.environ["OPENAI_MODEL"], provider=provider))


Agent.instrument_all(False)
print(steered_agent().run_sync("I got the job!").output)
print(asyncio.run(steered_agent().run("I got the job!")).output)
