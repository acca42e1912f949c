"""A LangChain model, steered in sync and async calls. Set OPENAI_API_KEY and OPENAI_MODEL."""

import asyncio
import os

from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI, OpenAI

from steerer.proxy import wrap

os.environ["LANGSMITH_TRACING"] = "false"
# LangChain keeps two clients, and would send through its own where one is missing.
client, async_client = (wrap(kind(), emotion="joy") for kind in (OpenAI, AsyncOpenAI))
model = ChatOpenAI(
    model=os.environ["OPENAI_MODEL"],
    root_client=client,
    client=client.chat.completions,
    root_async_client=async_client,
    async_client=async_client.chat.completions,
)
print(model.invoke("I got the job!").content)
print(asyncio.run(model.ainvoke("I got the job!")).content)
