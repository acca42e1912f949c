"""An agent of the OpenAI Agents SDK, steered. Set OPENAI_API_KEY and OPENAI_MODEL."""

import asyncio
import os

from agents import Agent, OpenAIResponsesModel, Runner, set_tracing_disabled
from openai import AsyncOpenAI

from steerer.proxy import wrap


def steered_agent():
    """An async client belongs to one event loop, so each run below has its own."""
    model = OpenAIResponsesModel(os.environ["OPENAI_MODEL"], wrap(AsyncOpenAI(), emotion="joy"))
    return Agent(name="Friend", instructions="Be brief.", model=model)


set_tracing_disabled(True)  # traces would go to OpenAI, whichever server answers
print(Runner.run_sync(steered_agent(), "I got the job!").final_output)
print(asyncio.run(Runner.run(steered_agent(), "I got the job!")).final_output)
