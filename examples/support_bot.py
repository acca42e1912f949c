"""A support bot with its own system prompt and tools. Set OPENAI_API_KEY and OPENAI_MODEL."""

import json
import os

from openai import OpenAI

from steerer.proxy import wrap

client = wrap(OpenAI(), emotion="caring")  # the only line that steerer adds
orders = {"4417": "delayed until Friday"}
schema = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
tools = [{"type": "function", "function": {"name": "order_status", "parameters": schema}}]
messages = [
    {"role": "system", "content": "You support Acme's customers. Look an order up; never guess."},
    {"role": "user", "content": "Where is order 4417? It's a birthday present."},
]

for _ in range(5):  # the tool loop
    answer = client.chat.completions.create(
        model=os.environ["OPENAI_MODEL"], messages=messages, tools=tools
    )
    messages.append(reply := answer.choices[0].message)
    if not reply.tool_calls:
        break
    for call in reply.tool_calls:
        status = orders.get(json.loads(call.function.arguments)["order"], "no such order")
        messages.append({"role": "tool", "tool_call_id": call.id, "content": status})
print(reply.content)
